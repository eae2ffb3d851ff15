/* Prints nanoseconds a frame for Sonde's unwinder and for libunwind's unw_backtrace, both warm, on
 * one stack of this process. */
#include "base/clock.h"
#include "own_code.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stdio.h>
#include <unistd.h>

#define DEPTH 60
#define ROUNDS 200000

extern void *__libc_stack_end;

static __attribute__((noinline)) int measure(void)
{
    struct own_code code;
    struct unwinder unwinder = {0};
    struct registers registers = {0};
    void *addresses[4 * DEPTH];
    ucontext_t context;
    int theirs = 0;

    own_code_init(&code, getpid());
    getcontext(&context);
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        register_set(&registers, number,
                     ((const uint64_t *)&context.uc_mcontext)[signal_context_slot(number)]);
    uint64_t sp = registers.values[REGISTER_SP];
    struct stack_memory memory = {
        .near = {sp, {(const uint8_t *)sp, (uintptr_t)__libc_stack_end + 16 - sp}}};

    uint64_t start = now();
    for (int round = 0; round < ROUNDS; round++)
        unwind(&unwinder, &code.map, &registers, &memory);
    uint64_t middle = now();
    for (int round = 0; round < ROUNDS; round++)
        theirs = unw_backtrace(addresses, COUNT_OF(addresses));
    printf("%f %f\n", (double)(middle - start) / ROUNDS / (double)unwinder.frames.count,
           (double)(now() - middle) / ROUNDS / theirs);
    int differs = unwinder.stop != STOP_THREAD_ENTRY || (int)unwinder.frames.count != theirs;
    unwinder_deinit(&unwinder);
    own_code_deinit(&code);
    return differs;
}

static int small_frame(int depth);

static __attribute__((noinline)) int large_frame(int depth)
{
    volatile char room[200] = {0};

    return small_frame(depth - 1) + room[0];
}

static __attribute__((noinline)) int small_frame(int depth)
{
    volatile int room = 0;

    return (depth <= 0  ? measure()
            : depth % 3 ? large_frame(depth - 1)
                        : small_frame(depth - 1)) +
           room;
}

int main(void)
{
    return small_frame(DEPTH);
}
