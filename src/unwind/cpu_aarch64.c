#include "unwind/cpu.h"

#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>

#define WORD 8
#define VECTOR_GRANULES_REGISTER 46 /* the length of an SVE vector, in words */
#define LANDING_PAD 0xd503245f      /* bti c */
#define NO_OPERATION 0xd503201f     /* which stands in for it */
#define SYSTEM_CALL 0xd4000001      /* svc #0 */

const struct cpu_conventions cpu = {
    .has_link_register = true,
    .callee_saved = 0x3ff80000, /* x19 to x29 */
    .red_zone = 0,
    .call_push = 0,
};

/* The size of a frame with SVE vectors depends on their length. A program has the same as the
 * recorder unless it asks for another, and then the walk finds no return address and stops. */
bool cpu_constant_register(uint64_t number, uint64_t *value)
{
    int setting = number == VECTOR_GRANULES_REGISTER ? prctl(PR_SVE_GET_VL) : -1;

    *value = setting < 0 ? 0 : (uint64_t)(setting & PR_SVE_VL_LEN_MASK) / WORD;
    return setting >= 0;
}

static bool is(uint32_t instruction, uint32_t mask, uint32_t pattern)
{
    return (instruction & mask) == pattern;
}

enum landmark cpu_landmark(struct bytes code)
{
    struct cursor cursor = cursor_from(code, 0);
    uint32_t first = cursor_u32(&cursor);
    uint32_t second = cursor_u32(&cursor);
    bool has_landing_pad = first == LANDING_PAD || first == NO_OPERATION;

    /* mov x8, #SYS_rt_sigreturn */
    if (first == 0xd2801168 && second == SYSTEM_CALL)
        return LANDMARK_SIGNAL_RETURN;
    /* musl's __clone: mov x8, #SYS_exit */
    if (first == 0xd2800ba8 && second == SYSTEM_CALL)
        return LANDMARK_THREAD_RETURN;
    /* glibc's __startcontext: mov x0, x19 */
    if ((has_landing_pad ? second : first) == 0xaa1303e0)
        return LANDMARK_FIBER_RETURN;
    /* Boost's make_fcontext: mov x0, #0; bl _exit */
    if (first == 0xd2800000 && is(second, 0xfc000000, 0x94000000))
        return LANDMARK_FIBER_RETURN;
    /* stp x29, x30, [sp, #-N]! */
    if (is(first, 0xffc07fff, 0xa9807bfd))
        return LANDMARK_PROLOGUE;
    /* sub sp, sp, #N; stp x29, x30, [sp, #M] */
    if (is(first, 0xff8003ff, 0xd10003ff) && is(second, 0xffc07fff, 0xa9007bfd))
        return LANDMARK_PROLOGUE;
    /* ldur or stur of a 64-bit register at [x29, #-N] */
    return is(first, 0xffb00fe0, 0xf81003a0) ? LANDMARK_FRAME_ACCESS : LANDMARK_NONE;
}

/* The stack pointer is at the kernel's siginfo_t, which its ucontext_t follows. */
void cpu_signal_row(struct row *row)
{
    *row = (struct row){.cfa_register = REGISTER_SP,
                        .cfa_offset = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs),
                        .is_signal_frame = true};
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        row->rules[number] = saved_at((int64_t)signal_context_slot(number) * WORD);
}

/* Go keeps the return address at the bottom of a frame. */
void cpu_go_row(int32_t frame_size, struct row *row)
{
    *row = (struct row){.cfa_register = REGISTER_SP, .cfa_offset = frame_size};
    if (frame_size) {
        row->rules[REGISTER_RETURN] = saved_at(-(int64_t)frame_size);
        row->rules[REGISTER_FP].kind = RULE_UNDEFINED;
    }
}
