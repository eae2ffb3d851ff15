/* Stacks that are hard to unwind. */
#include "common.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

SPINNER(spin)

KEPT void recurse(long depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        spin(300);
    STAY();
}

SCENARIO(recursion)
{
    recurse(strtol(arguments[0], NULL, 10));
    STAY();
}

static size_t frame_size;
static int is_touched;
static long rounds;

KEPT void leaf_a(void)
{
    BURN(rounds);
}

KEPT void leaf_b(void)
{
    BURN(rounds + 1);
}

KEPT void big_frame(void (*leaf)(void))
{
    char room[frame_size];

    for (size_t at = 0; is_touched && at < frame_size; at += 4096)
        ((volatile char *)room)[at] = 1;
    leaf();
    __asm__ volatile("" : : "r"(room));
}

KEPT void caller_a(void)
{
    big_frame(leaf_a);
    STAY();
}

KEPT void caller_b(void)
{
    big_frame(leaf_b);
    STAY();
}

/* Arguments: the frame's size, whether it is written, a call's length in rounds, and calls of A for
 * each of B. */
SCENARIO(two_callers)
{
    frame_size = strtoul(arguments[0], NULL, 10);
    is_touched = *arguments[1] == '1';
    rounds = strtol(arguments[2], NULL, 10);
    FOR_MILLISECONDS(500)
    {
        for (long i = strtol(arguments[3], NULL, 10); i; i--)
            caller_a();
        caller_b();
    }
}

KEPT void inner_handler(int signal)
{
    spin(300 + signal * 0);
    STAY();
}

KEPT void outer_handler(int signal)
{
    raise(signal == SIGUSR1 ? SIGUSR2 : signal);
    STAY();
}

static void handle(int signal, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};

    if (handler == inner_handler)
        sigfillset(&action.sa_mask);
    CHECK(sigaction(signal, &action, NULL) == 0);
}

KEPT void interrupted(void)
{
    raise(SIGUSR1);
    STAY();
}

SCENARIO(nested_handlers)
{
    handle(SIGUSR1, outer_handler, 0);
    handle(SIGUSR2, inner_handler, 0);
    interrupted();
    STAY();
}

SCENARIO(alternate_stack)
{
    size_t size = strtoul(arguments[0], NULL, 10);
    stack_t stack = {mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                     0, size};

    CHECK(sigaltstack(&stack, NULL) == 0);
    handle(SIGUSR1, inner_handler, SA_ONSTACK);
    interrupted();
    STAY();
}

KEPT void ends_program(int signal)
{
    spin(300 + signal * 0);
    _exit(0);
}

void traps_at_once(void);
void bare_leaf(long rounds);
void pushing_leaf(long rounds);
void bare_caller(void (*callee)(double), double milliseconds);
void nameless_callers(void (*callee)(double), double milliseconds);
void lies_about_frame(long rounds);
void ends_in_call(void (*callee)(int));

SCENARIO(first_byte)
{
    handle(SIGILL, ends_program, 0);
    traps_at_once();
    STAY();
}

SCENARIO(no_return)
{
    ends_in_call(ends_program);
    STAY();
}

SCENARIO(without_tables)
{
    FOR_MILLISECONDS(100)
    bare_leaf(200000);
    FOR_MILLISECONDS(100)
    pushing_leaf(200000);
    bare_caller(spin, 100);
    STAY();
}

SCENARIO(without_symbols)
{
#ifdef __x86_64__
    nameless_callers(spin, 200);
    STAY();
#endif
}

SCENARIO(wrong_tables)
{
    FOR_MILLISECONDS(200)
    lies_about_frame(200000);
}

SCENARIO(reads_the_clock)
{
    for (double end = milliseconds_on(CLOCK_MONOTONIC) + 400;
         milliseconds_on(CLOCK_MONOTONIC) < end;)
        continue;
}

SCENARIO(calls_through_stub)
{
    unsigned long random = 1;
    FOR_MILLISECONDS(500)
    {
        /* In a loop that is predicted well, a CPU may never be interrupted in the stub. */
        for (int i = 0; i < 100000; i++) {
            random = random * 6364136223846793005U + 1;
            __asm__ volatile("" : : "r"(labs(i)));
            if (random >> 63)
                __asm__ volatile("" : : "r"(labs(-i)));
        }
    }
}

KEPT void aligned_beside_array(size_t size)
{
    _Alignas(64) char aligned[64];
    char array[size];

    __asm__ volatile("" : : "r"(aligned), "r"(array));
    spin(300);
    STAY();
}

SCENARIO(realigned)
{
    aligned_beside_array(100);
    STAY();
}

static ucontext_t main_context;
static ucontext_t fiber_contexts[2];

KEPT void fiber(int index)
{
    for (int i = 0; i < 50; i++) {
        spin(3);
        swapcontext(&fiber_contexts[index], &main_context);
    }
}

SCENARIO(fibers)
{
    const size_t size = 32768;
    char *memory = mmap(NULL, 5 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    for (int i = 0; i < 2; i++) {
        char *stack = memory + (2 * i + 1) * size;
        CHECK(mprotect(stack, size, PROT_READ | PROT_WRITE) == 0 &&
              getcontext(&fiber_contexts[i]) == 0);
        fiber_contexts[i].uc_stack = (stack_t){stack, 0, size};
        fiber_contexts[i].uc_link = &main_context;
        makecontext(&fiber_contexts[i], (void (*)(void))fiber, 1, i);
    }
    for (int i = 0; i < 102; i++)
        swapcontext(&main_context, &fiber_contexts[i % 2]);
}

static jmp_buf landing;

KEPT void jump_from(int depth)
{
    if (depth)
        jump_from(depth - 1);
    else if (rounds >= 0)
        longjmp(landing, 1);
    STAY();
}

KEPT void jump_once(void)
{
    if (!setjmp(landing))
        jump_from(5);
}

SCENARIO(long_jumps)
{
    FOR_MILLISECONDS(300)
    {
        for (int i = 0; i < 10000; i++)
            jump_once();
    }
}

KEPT void borrow_stack(void)
{
    pid_t child = vfork();

    if (child == 0)
        _exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
}

SCENARIO(vforks)
{
    for (int i = 0; i < 300; i++) {
        borrow_stack();
        spin(1);
    }
}

MAIN(ENTRY(recursion), ENTRY(two_callers), ENTRY(nested_handlers), ENTRY(alternate_stack),
     ENTRY(first_byte), ENTRY(no_return), ENTRY(without_tables), ENTRY(without_symbols),
     ENTRY(wrong_tables), ENTRY(reads_the_clock), ENTRY(calls_through_stub), ENTRY(realigned),
     ENTRY(fibers), ENTRY(long_jumps), ENTRY(vforks))
