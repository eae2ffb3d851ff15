/* Copies the registers and the stack of the code that a signal has interrupted. */
#include "preload/python.h"

#include <string.h>
#include <sys/uio.h>

#define LARGEST_COPY ((size_t)16 << 20)
#define BOTTOM_MARGIN 8192
/* Nothing says where a fiber's stack ends. */
#define UNKNOWN_STACK_COPY ((size_t)128 << 10)

#if defined(__x86_64__)
#define RED_ZONE 128
#define REGISTERS(context) ((context)->uc_mcontext.gregs)

uintptr_t interrupted_sp(const ucontext_t *context)
{
    return (uintptr_t)REGISTERS(context)[REG_RSP];
}

uintptr_t interrupted_pc(const ucontext_t *context)
{
    return (uintptr_t)REGISTERS(context)[REG_RIP];
}

/* The syscall instruction leaves its return address in rcx. */
bool was_in_system_call(const ucontext_t *context)
{
    return REGISTERS(context)[REG_RCX] == REGISTERS(context)[REG_RIP];
}
#else
#define RED_ZONE 0
#define REGISTERS(context) ((context)->uc_mcontext.regs)

uintptr_t interrupted_sp(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

uintptr_t interrupted_pc(const ucontext_t *context)
{
    return context->uc_mcontext.pc;
}

bool was_in_system_call(const ucontext_t *context)
{
    const uint32_t supervisor_call = 0xd4000001;
    uintptr_t pc = context->uc_mcontext.pc;

    return pc % 4096 && ((const uint32_t *)pc)[-1] == supervisor_call;
}
#endif

struct part {
    uintptr_t start;
    size_t size;
    bool is_known_readable;
};

static struct part part_of(struct address_span span, uintptr_t sp)
{
    if (span_contains(span, sp)) {
        uintptr_t start = sp - span.low > RED_ZONE ? sp - RED_ZONE : sp;
        size_t size = span.high - start;
        return (struct part){.start = start,
                             .size = size < LARGEST_COPY ? size : LARGEST_COPY,
                             .is_known_readable = true};
    }
    /* A stack's known bounds leave out its very bottom, or all but its top. */
    size_t unknown_depth =
        span.low == span.high ? LARGEST_COPY : (span.high - span.low) / 3 + BOTTOM_MARGIN;
    bool may_be_on_it =
        sp < span.low && span.low - sp < unknown_depth && span.high - sp < LARGEST_COPY;
    return (struct part){.start = sp, .size = may_be_on_it ? span.high - sp : UNKNOWN_STACK_COPY};
}

static uint32_t copy_part(unsigned char *to, struct part part)
{
    struct iovec local = {.iov_base = to, .iov_len = part.size};
    struct iovec remote = {.iov_base = (void *)part.start, .iov_len = part.size};

    if (!part.size)
        return 0;
    if (part.is_known_readable) {
        memcpy(to, remote.iov_base, part.size);
        return part.size;
    }
    /* This stops cleanly at a guard page. */
    long copied = system_call(SYS_process_vm_readv, self.tid ? self.tid : own_tid(), &local, 1,
                              &remote, 1, 0);
    return copied > 0 ? (uint32_t)copied : 0;
}

/* The context that the outermost handler on a signal stack interrupted. It is near the top, and
 * records the stack's own bounds. */
static const ucontext_t *outermost_context(const stack_t *stack, uintptr_t sp)
{
    const size_t smallest =
        offsetof(ucontext_t, uc_mcontext) + sizeof(saved_registers) + sizeof(uint64_t);
    uintptr_t top = (uintptr_t)stack->ss_sp + stack->ss_size;

    for (uintptr_t at = (top - smallest) & -(uintptr_t)16; at >= sp; at -= 16) {
        const ucontext_t *context = (const ucontext_t *)at;
        if (context->uc_stack.ss_sp == stack->ss_sp && context->uc_stack.ss_size == stack->ss_size)
            return context;
    }
    return NULL;
}

/* The stack that was in use, and the thread's own if that was a signal stack. */
static void find_parts(const ucontext_t *context, struct part parts[2])
{
    struct address_span handlers = span_of_stack(&context->uc_stack);
    uintptr_t sp = interrupted_sp(context);
    bool is_in_handler = span_contains(handlers, sp);
    const ucontext_t *outer = is_in_handler ? outermost_context(&context->uc_stack, sp) : NULL;

    parts[0] = part_of(is_in_handler ? handlers : self.stack, sp);
    parts[1] = outer ? part_of(self.stack, interrupted_sp(outer)) : (struct part){0};
}

size_t snapshot_size(const ucontext_t *context)
{
    struct part parts[2];

    find_parts(context, parts);
    return parts[0].size + parts[1].size;
}

static void fill_snapshot(struct message *message, const ucontext_t *context, size_t head_size,
                          const struct part parts[2])
{
    unsigned char *payload = message_payload(message);

    memcpy(payload, REGISTERS(context), sizeof(saved_registers));
    message->part_sizes[0] = head_size;
    for (size_t i = 0; i < 2; i++) {
        payload += message->part_sizes[i];
        message->sample.stack_addresses[i] = parts[i].start;
        message->part_sizes[i + 1] = copy_part(payload, parts[i]);
    }
}

struct message *snapshot_as(enum message_kind kind, const ucontext_t *context, size_t details_size)
{
    struct part parts[2];

    find_parts(context, parts);
    size_t head_size = sizeof(saved_registers) + details_size;
    size_t python_size = gather_python_stack();
    struct message *message =
        message_begin(kind, head_size + parts[0].size + parts[1].size + python_size);
    if (message)
        fill_snapshot(message, context, head_size, parts);
    if (python_size)
        attach_python_stack(message);
    return message;
}

struct message *snapshot(const ucontext_t *context)
{
    return snapshot_as(MESSAGE_SAMPLE, context, 0);
}
