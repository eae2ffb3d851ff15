/* Our handler runs on an alternate stack, so that it needs no room on a thread's own. A thread has
 * only one. If the program's is too small to hold one of its handlers and ours on top, both use
 * ours. */
#include "preload/library.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OWN_SIZE ((size_t)256 << 10)
#define SMALLEST_SHARED_SIZE ((size_t)64 << 10)

WRAPPED(sigaltstack)

/* Programs that make many short threads would otherwise map and unmap a stack for each. */
static void *_Atomic spare_stacks[16];

bool map_signal_stack(stack_t *stack)
{
    size_t guard = (size_t)getpagesize();

    *stack = (stack_t){.ss_size = OWN_SIZE};
    for (size_t i = 0; i < COUNT_OF(spare_stacks) && !stack->ss_sp; i++)
        stack->ss_sp = spare_stacks[i] ? atomic_exchange(&spare_stacks[i], NULL) : NULL;
    if (stack->ss_sp)
        return true;
    char *memory = mmap(NULL, guard + OWN_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    mprotect(memory, guard, PROT_NONE);
    stack->ss_sp = memory + guard;
    return true;
}

void unmap_signal_stack(const stack_t *stack)
{
    size_t guard = (size_t)getpagesize();

    for (size_t i = 0; i < COUNT_OF(spare_stacks); i++) {
        void *nothing = NULL;
        if (atomic_compare_exchange_strong(&spare_stacks[i], &nothing, stack->ss_sp))
            return;
    }
    munmap((char *)stack->ss_sp - guard, guard + OWN_SIZE);
}

static int set_real(const stack_t *stack, stack_t *old)
{
    return (int)syscall(SYS_sigaltstack, stack, old);
}

static bool can_be_shared(const stack_t *stack)
{
    return !(stack->ss_flags & SS_DISABLE) && stack->ss_size >= SMALLEST_SHARED_SIZE;
}

void install_signal_stack(const stack_t *stack)
{
    set_real(NULL, &self.programs_signal_stack);
    if (!can_be_shared(&self.programs_signal_stack))
        set_real(stack, NULL);
    self.own_signal_stack = *stack;
}

void remove_signal_stack(void)
{
    stack_t own = self.own_signal_stack;
    stack_t real = {0};

    self.own_signal_stack = (stack_t){0};
    set_real(NULL, &real);
    /* This fails if the thread is ending inside a handler, on the stack. */
    if (real.ss_sp != own.ss_sp || set_real(&self.programs_signal_stack, NULL) == 0)
        unmap_signal_stack(&own);
}

EXPORTED int sigaltstack(const stack_t *stack, stack_t *old)
{
    stack_t previous = {0};

    if (!self.own_signal_stack.ss_sp || !is_in_own_process())
        return real_sigaltstack()(stack, old);
    set_real(NULL, &previous);
    if (previous.ss_sp == self.own_signal_stack.ss_sp) {
        int is_in_use = previous.ss_flags & SS_ONSTACK;
        previous = self.programs_signal_stack;
        previous.ss_flags |= previous.ss_flags & SS_DISABLE ? 0 : is_in_use;
    }
    if (stack) {
        uint64_t every_signal = UINT64_MAX;
        uint64_t mask = 0;
        /* The kernel checks the program's stack, and no signal may come while it is the real one.
         */
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &every_signal, &mask, sizeof mask);
        int result = set_real(stack, NULL);
        int cause = errno;
        if (result == 0)
            install_signal_stack(&self.own_signal_stack);
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
        errno = cause;
        if (result != 0)
            return result;
    }
    if (old)
        *old = previous;
    return 0;
}
