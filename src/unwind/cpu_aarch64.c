#include "unwind/cpu.h"

#include <signal.h>
#include <stddef.h>

#define WORD 8
#define LANDING_PAD 0xd503245f  /* bti c */
#define NO_OPERATION 0xd503201f /* which stands in for it */

const struct cpu_conventions cpu = {
    .has_link_register = true,
    .callee_saved = 0x3ff80000, /* x19 to x29 */
    .red_zone = 0,
    .call_push = 0,
};

bool cpu_is_signal_return(struct bytes code)
{
    struct cursor cursor = cursor_from(code, 0);

    return cursor_u64(&cursor) == 0xd4000001d2801168; /* mov x8, #SYS_rt_sigreturn; svc #0 */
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

bool cpu_is_fiber_return(struct bytes code)
{
    struct cursor cursor = cursor_from(code, 0);
    uint32_t first = cursor_u32(&cursor);

    return (first == LANDING_PAD || first == NO_OPERATION ? cursor_u32(&cursor) : first) ==
           0xaa1303e0; /* mov x0, x19, in glibc's __startcontext */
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
