#include "unwind/cpu.h"

#include <stddef.h>
#include <sys/ucontext.h>

#define WORD 8

const struct cpu_conventions cpu = {
    .has_link_register = false,
    .callee_saved = 1U << 3 | 1U << REGISTER_FP | 0xf000, /* rbx, rbp, r12 to r15 */
    .red_zone = 128,
    .call_push = WORD,
};

static bool skip_prefix(struct bytes *code, const char *prefix, size_t size)
{
    if (code->size < size || memcmp(code->data, prefix, size) != 0)
        return false;
    *code = (struct bytes){code->data + size, code->size - size};
    return true;
}

#define SKIP(code, literal) skip_prefix(code, literal, sizeof(literal) - 1)

bool cpu_is_signal_return(struct bytes code)
{
    /* mov $SYS_rt_sigreturn, %rax (or %eax); syscall */
    return SKIP(&code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") || SKIP(&code, "\xb8\x0f\0\0\0\x0f\x05");
}

/* Once the handler has returned, the stack pointer is at the kernel's ucontext_t. */
void cpu_signal_row(struct row *row)
{
    *row = (struct row){.cfa_register = REGISTER_SP,
                        .cfa_offset = offsetof(ucontext_t, uc_mcontext.gregs),
                        .is_signal_frame = true};
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        row->rules[number] = saved_at((int64_t)signal_context_slot(number) * WORD);
}

bool cpu_is_fiber_return(struct bytes code)
{
    SKIP(&code, "\xf3\x0f\x1e\xfa");    /* endbr64 */
    return SKIP(&code, "\x48\x89\xdc"); /* mov %rbx, %rsp, in glibc's __start_context */
}

void cpu_go_row(int32_t frame_size, struct row *row)
{
    *row = (struct row){.cfa_register = REGISTER_SP, .cfa_offset = (int64_t)frame_size + WORD};
    row->rules[REGISTER_RETURN] = saved_at(-WORD);
    if (frame_size)
        row->rules[REGISTER_FP].kind = RULE_UNDEFINED;
}
