/* Precise samples, made from this program's own stack: the registers are the interrupt's, but for
 * the pc, which is the event's. */
#include "own_code.h"
#include "test.h"
#include "unwind/precise.h"

#include <ucontext.h>
#include <unistd.h>

static struct own_code code;
static struct unwinder unwinder;
static uint64_t stack_end;

/* Its frame is far larger than its caller's, so its rule fits no other stack. */
static __attribute__((noinline)) uint64_t has_returned(void)
{
    volatile char room[4096];
    ucontext_t context;

    room[0] = 1;
    getcontext(&context);
    return ((uint64_t *)&context
                .uc_mcontext)[signal_context_slot(REGISTER_PC) + (HOST_CPU == CPU_AARCH64)] +
           (uint64_t)room[0] - 1;
}

static uint64_t pc_of(size_t depth)
{
    return unwinder.frames.items[depth].link_address + unwinder.frames.items[depth].range->bias;
}

static void assert_walk(uint64_t innermost_pc, size_t depth, bool may_skip_callers)
{
    assert_int_equal(unwinder.stop, STOP_THREAD_ENTRY);
    assert_int_equal(pc_of(0), innermost_pc);
    assert_int_equal(unwinder.frames.count, depth);
    assert_int_equal(unwinder.frames.items[0].may_skip_callers, may_skip_callers);
}

static __attribute__((noinline)) void is_interrupted(uint64_t returned_pc)
{
    struct registers registers = {0};
    ucontext_t context;

    getcontext(&context);
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        register_set(&registers, number,
                     ((uint64_t *)&context
                          .uc_mcontext)[signal_context_slot(number) + (HOST_CPU == CPU_AARCH64)]);
    uint64_t pc = registers.values[REGISTER_PC];
    uint64_t sp = registers.values[REGISTER_SP];
    const uint8_t *bytes = (const uint8_t *)&context - ((uint64_t)&context - sp);
    struct stack_memory memory = {
        .near = {.address = sp, .bytes = {.data = bytes, .size = stack_end - sp}}};

    unwind(&unwinder, &code.map, &registers, &memory);
    size_t depth = unwinder.frames.count;
    uint64_t call = pc_of(1) - 1;
    const struct {
        uint64_t event_pc;
        size_t depth;
        bool may_skip_callers;
    } cases[] = {
        {(uint64_t)is_interrupted, depth, false}, /* the prologue has run since */
        {call, depth - 1, false},                 /* a call has been made since */
        {returned_pc, depth, true},               /* a return has been made since */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        register_set(&registers, REGISTER_PC, cases[i].event_pc);
        unwind_precise(&unwinder, &code.map, &registers, pc, &memory);
        assert_walk(cases[i].event_pc, cases[i].depth, cases[i].may_skip_callers);
    }

    /* Where all registers are the event's, the interrupt's pc leads nowhere. */
    register_set(&registers, REGISTER_PC, pc);
    unwind_precise(&unwinder, &code.map, &registers, 1, &memory);
    assert_walk(pc, depth, false);

    unwind_precise_chain(&unwinder, &code.map, call, (uint64_t[]){pc, call + 1}, 2);
    assert_true(unwinder.frames.count == 1 && pc_of(0) == call);
}

TEST(the_event_takes_its_place_on_the_stack_of_the_interrupt)
{
    stack_end = (uint64_t)environ;
    own_code_init(&code, getpid());
    is_interrupted(has_returned());
    unwinder_deinit(&unwinder);
    own_code_deinit(&code);
}

RUN_TESTS(CASE(the_event_takes_its_place_on_the_stack_of_the_interrupt))
