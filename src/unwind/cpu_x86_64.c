#include "unwind/cpu.h"

#include "base/memory.h"

#include <stddef.h>
#include <sys/ucontext.h>

#define WORD 8

const struct cpu_conventions cpu = {
    .has_link_register = false,
    .callee_saved = 1U << 3 | 1U << REGISTER_FP | 0xf000, /* rbx, rbp, r12 to r15 */
    .red_zone = 128,
    .call_push = WORD,
};

struct pattern {
    enum landmark landmark;
    const char *bytes; /* `?` matches any byte */
    size_t size;
};

#define PATTERN(kind, literal)                                                                     \
    {                                                                                              \
        .landmark = (kind), .bytes = (literal), .size = sizeof(literal) - 1                        \
    }
#define ANY_WORD "\?\?\?\?"
#define ENDBR64 "\xf3\x0f\x1e\xfa"

static const struct pattern patterns[] = {
    /* mov $SYS_rt_sigreturn, %rax (or %eax); syscall */
    PATTERN(LANDMARK_SIGNAL_RETURN, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"),
    PATTERN(LANDMARK_SIGNAL_RETURN, "\xb8\x0f\0\0\0\x0f\x05"),
    /* glibc's __start_context: mov %rbx, %rsp */
    PATTERN(LANDMARK_FIBER_RETURN, "\x48\x89\xdc"),
    PATTERN(LANDMARK_FIBER_RETURN, ENDBR64 "\x48\x89\xdc"),
    /* Boost's make_fcontext: xor %rdi, %rdi; call _exit; hlt */
    PATTERN(LANDMARK_FIBER_RETURN, "\x48\x31\xff\xe8" ANY_WORD "\xf4"),
    PATTERN(LANDMARK_FIBER_RETURN, ENDBR64 "\x48\x31\xff\xe8" ANY_WORD "\xf4"),
    /* musl's __clone: mov %eax, %edi; xor %eax, %eax; mov $SYS_exit, %al; syscall */
    PATTERN(LANDMARK_THREAD_RETURN, "\x89\xc7\x31\xc0\xb0\x3c\x0f\x05"),
    /* push %rbp; mov %rsp, %rbp, which has two encodings */
    PATTERN(LANDMARK_PROLOGUE, "\x55\x48\x89\xe5"),
    PATTERN(LANDMARK_PROLOGUE, "\x55\x48\x8b\xec"),
    /* push %rbp; sub $N, %rsp */
    PATTERN(LANDMARK_PROLOGUE, "\x55\x48\x83\xec"),
    PATTERN(LANDMARK_PROLOGUE, "\x55\x48\x81\xec"),
    /* sub $N, %rsp; mov %rbp, M(%rsp), where M takes no bytes, one or four */
    PATTERN(LANDMARK_PROLOGUE, "\x48\x81\xec" ANY_WORD "\x48\x89\x2c\x24"),
    PATTERN(LANDMARK_PROLOGUE, "\x48\x81\xec" ANY_WORD "\x48\x89\x6c\x24"),
    PATTERN(LANDMARK_PROLOGUE, "\x48\x81\xec" ANY_WORD "\x48\x89\xac\x24"),
    /* jmp *N(%rbx) */
    PATTERN(LANDMARK_METHOD_JUMP, "\xff\x63"),
    /* jmp *(%r10,%rbx,8) */
    PATTERN(LANDMARK_BYTECODE_JUMP, "\x41\xff\x24\xda"),
};

static bool matches(const struct pattern *pattern, struct bytes code)
{
    size_t at = 0;

    while (at < pattern->size && at < code.size &&
           (pattern->bytes[at] == '?' || (uint8_t)pattern->bytes[at] == code.data[at]))
        at++;
    return at == pattern->size;
}

/* mov between a 64-bit register and -N(%rbp): a prefix, the opcode, the operands and the offset. */
static bool is_frame_access(struct bytes code)
{
    return code.size >= 4 && (code.data[0] & 0xfb) == 0x48 && (code.data[1] & 0xfd) == 0x89 &&
           (code.data[2] & 0xc7) == 0x45 && (code.data[3] & 0x87) == 0x80;
}

bool cpu_constant_register(uint64_t number, uint64_t *value)
{
    (void)number;
    *value = 0;
    return false;
}

enum landmark cpu_landmark(struct bytes code)
{
    /* Unrolled, this becomes a few comparisons with constants. */
#pragma GCC unroll 32
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (matches(&patterns[i], code))
            return patterns[i].landmark;
    }
    return is_frame_access(code) ? LANDMARK_FRAME_ACCESS : LANDMARK_NONE;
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

void cpu_go_row(int32_t frame_size, struct row *row)
{
    *row = (struct row){.cfa_register = REGISTER_SP, .cfa_offset = (int64_t)frame_size + WORD};
    row->rules[REGISTER_RETURN] = saved_at(-WORD);
    if (frame_size)
        row->rules[REGISTER_FP].kind = RULE_UNDEFINED;
}
