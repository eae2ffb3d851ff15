/* Our handler runs on an alternate stack, so that it needs no room on a thread's own. A thread has
 * only one. If the program's is too small to hold one of its handlers and ours on top, both use
 * ours.
 *
 * The stacks are cut from slabs, since a process may have only so many mappings and each of the
 * program's threads takes two already. */
#include "preload/library.h"

#include <errno.h>
#include <sys/mman.h>

#define STACK_SIZE ((size_t)256 << 10)
#define SMALLEST_SHARED_SIZE ((size_t)64 << 10)
#define STACKS_IN_SLAB 16
#define ALL_IN_USE ((1U << STACKS_IN_SLAB) - 1)
#define GUARD_SIZE ((size_t)64 << 10) /* the largest page */
/* Since Linux 6.13, this makes a guard without splitting the mapping. */
#define ADVICE_GUARD 102

WRAPPED(sigaltstack)

static struct slab {
    char *_Atomic memory;
    atomic_uint in_use; /* a bit for each stack */
    atomic_uint guarded;
} slabs[MOST_THREADS / STACKS_IN_SLAB];

static char *memory_of(unsigned slot)
{
    return slabs[slot / STACKS_IN_SLAB].memory + slot % STACKS_IN_SLAB * (GUARD_SIZE + STACK_SIZE);
}

stack_t signal_stack_of(unsigned slot)
{
    return (stack_t){.ss_sp = memory_of(slot) + GUARD_SIZE, .ss_size = STACK_SIZE};
}

static bool map_slab(struct slab *slab)
{
    const size_t size = STACKS_IN_SLAB * (GUARD_SIZE + STACK_SIZE);
    char *nothing = NULL;
    char *memory = map_memory(size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1);

    if (!memory)
        return false;
    system_call(SYS_madvise, memory, size, MADV_NOHUGEPAGE);
    if (!atomic_compare_exchange_strong(&slab->memory, &nothing, memory))
        system_call(SYS_munmap, memory, size);
    return true;
}

bool claim_signal_stack(unsigned *slot)
{
    for (struct slab *slab = slabs; slab < slabs + COUNT_OF(slabs); slab++) {
        if (!slab->memory && !map_slab(slab))
            return false;
        for (unsigned in_use = slab->in_use; in_use != ALL_IN_USE;) {
            unsigned index = (unsigned)__builtin_ctz(~in_use);
            if (!atomic_compare_exchange_weak(&slab->in_use, &in_use, in_use | 1U << index))
                continue;
            *slot = (unsigned)(slab - slabs) * STACKS_IN_SLAB + index;
            if (!(atomic_fetch_or(&slab->guarded, 1U << index) & 1U << index))
                system_call(SYS_madvise, memory_of(*slot), GUARD_SIZE, ADVICE_GUARD);
            return true;
        }
    }
    return false;
}

void release_signal_stack(unsigned slot)
{
    /* The first slab keeps its pages, for programs that make one short thread after another. */
    if (slot >= STACKS_IN_SLAB)
        system_call(SYS_madvise, signal_stack_of(slot).ss_sp, STACK_SIZE, MADV_DONTNEED);
    atomic_fetch_and(&slabs[slot / STACKS_IN_SLAB].in_use, ~(1U << slot % STACKS_IN_SLAB));
}

static int set_real(const stack_t *stack, stack_t *old)
{
    return (int)system_call(SYS_sigaltstack, stack, old);
}

static bool can_be_shared(const stack_t *stack)
{
    return !(stack->ss_flags & SS_DISABLE) && stack->ss_size >= SMALLEST_SHARED_SIZE;
}

void install_signal_stack(void)
{
    stack_t own = signal_stack_of(self.slot);

    set_real(NULL, &self.programs_signal_stack);
    if (!can_be_shared(&self.programs_signal_stack))
        set_real(&own, NULL);
    self.own_signal_stack = own;
}

void remove_signal_stack(void)
{
    stack_t own = self.own_signal_stack;
    stack_t real = {0};

    if (!own.ss_sp)
        return;
    self.own_signal_stack = (stack_t){0};
    set_real(NULL, &real);
    /* This fails if the thread is inside a handler, on the stack. */
    if (real.ss_sp != own.ss_sp || set_real(&self.programs_signal_stack, NULL) == 0)
        release_signal_stack(self.slot);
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
        /* The kernel checks the program's stack. No signal may come while it is the real one. */
        uint64_t mask = change_real_mask(SIG_SETMASK, UINT64_MAX);
        int result = set_real(stack, NULL);
        if (result == 0)
            install_signal_stack();
        change_real_mask(SIG_SETMASK, mask);
        if (result != 0) {
            errno = -result;
            return -1;
        }
    }
    if (old)
        *old = previous;
    return 0;
}
