#include "preload/library.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define LARGEST_COPY ((size_t)16 << 20)
#define BOTTOM_MARGIN 8192
/* Nothing says where a fiber's stack ends. */
#define UNKNOWN_STACK_COPY ((size_t)128 << 10)

#if defined(__x86_64__)
#define RED_ZONE 128
#define REGISTERS(context) ((context)->uc_mcontext.gregs)
#define STACK_POINTER(context) ((uintptr_t)REGISTERS(context)[REG_RSP])

/* Not memcpy: AddressSanitizer's would object to the red zones on the stack. */
static void copy_memory(void *to, uintptr_t from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

/* The syscall instruction leaves its return address in rcx. */
bool was_in_system_call(const ucontext_t *context)
{
    return REGISTERS(context)[REG_RCX] == REGISTERS(context)[REG_RIP];
}
#else
#define RED_ZONE 0
#define REGISTERS(context) ((context)->uc_mcontext.regs)
#define STACK_POINTER(context) ((uintptr_t)(context)->uc_mcontext.sp)

static void copy_memory(void *to, uintptr_t from, size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        ((uint64_t *)to)[i] = ((const volatile uint64_t *)from)[i];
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

static bool contains(struct address_span span, uintptr_t address)
{
    return address >= span.low && address < span.high;
}

static struct part part_of(struct address_span span, uintptr_t sp)
{
    /* A stack's known bounds leave out its very bottom. */
    bool may_be_on_it = sp < span.low && span.low - sp < (span.high - span.low) / 3 + BOTTOM_MARGIN;

    if (!contains(span, sp))
        return (struct part){
            sp, may_be_on_it && span.high - sp < LARGEST_COPY ? span.high - sp : UNKNOWN_STACK_COPY,
            false};
    uintptr_t start = sp - span.low > RED_ZONE ? sp - RED_ZONE : sp;
    size_t size = span.high - start;
    return (struct part){start, size < LARGEST_COPY ? size : LARGEST_COPY, true};
}

static uint32_t copy_part(unsigned char *to, struct part part)
{
    struct iovec local = {to, part.size};
    struct iovec remote = {(void *)part.start, part.size};

    if (part.is_known_readable || !part.size) {
        copy_memory(to, part.start, part.size);
        return part.size;
    }
    /* This stops cleanly at a guard page. */
    long copied = syscall(SYS_process_vm_readv, self.tid, &local, 1, &remote, 1, 0);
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

struct message *snapshot(const ucontext_t *context)
{
    const stack_t *signal_stack = &context->uc_stack;
    struct address_span handlers = {(uintptr_t)signal_stack->ss_sp,
                                    (uintptr_t)signal_stack->ss_sp + signal_stack->ss_size};
    uintptr_t sp = STACK_POINTER(context);
    struct part parts[2] = {part_of(self.stack, sp)};

    if (contains(handlers, sp)) {
        const ucontext_t *interrupted = outermost_context(signal_stack, sp);
        parts[0] = part_of(handlers, sp);
        if (interrupted)
            parts[1] = part_of(self.stack, STACK_POINTER(interrupted));
    }
    struct message *message = message_begin(MESSAGE_SAMPLE, parts[0].size + parts[1].size);
    if (!message)
        return NULL;
    copy_memory(message->registers, (uintptr_t)REGISTERS(context), sizeof message->registers);
    unsigned char *payload = message_payload(message);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        message->part_addresses[i] = parts[i].start;
        message->part_sizes[i] = copy_part(payload, parts[i]);
        payload += message->part_sizes[i];
    }
    return message;
}
