/* Tells the recorder of a call that a wrapper has measured. */
#include "preload/library.h"

#include <string.h>

/* Saves what unwinding needs: the place, the stack pointer, and the registers that calls keep. */
#if defined(__x86_64__)
static inline __attribute__((always_inline)) void save_registers(ucontext_t *context)
{
    greg_t *slots = context->uc_mcontext.gregs;

    memset(slots, 0, sizeof(saved_registers));
    __asm__ volatile("mov %%rbx, %c[rbx](%0); mov %%rbp, %c[rbp](%0); mov %%rsp, %c[rsp](%0);"
                     "mov %%r12, %c[r12](%0); mov %%r13, %c[r13](%0); mov %%r14, %c[r14](%0);"
                     "mov %%r15, %c[r15](%0); 1: lea 1b(%%rip), %%rax; mov %%rax, %c[rip](%0)"
                     :
                     : "D"(slots), [rbx] "i"(8 * REG_RBX), [rbp] "i"(8 * REG_RBP),
                       [rsp] "i"(8 * REG_RSP), [r12] "i"(8 * REG_R12), [r13] "i"(8 * REG_R13),
                       [r14] "i"(8 * REG_R14), [r15] "i"(8 * REG_R15), [rip] "i"(8 * REG_RIP)
                     : "rax", "memory");
}
#else
static inline __attribute__((always_inline)) void save_registers(ucontext_t *context)
{
    register void *slots __asm__("x0") =
        memset(context->uc_mcontext.regs, 0, sizeof(saved_registers));

    __asm__ volatile("stp x19, x20, [%0, 152]; stp x21, x22, [%0, 168]; stp x23, x24, [%0, 184];"
                     "stp x25, x26, [%0, 200]; stp x27, x28, [%0, 216]; stp x29, x30, [%0, 232];"
                     "mov x1, sp; adr x2, .; stp x1, x2, [%0, 248]"
                     :
                     : "r"(slots)
                     : "x1", "x2", "memory");
}
#endif

/* The call may come from a handler, on the signal stack. */
static stack_t signal_stack_in_use(void)
{
    bool is_on_own =
        span_contains(span_of_stack(&self.own_signal_stack), (uintptr_t)__builtin_frame_address(0));

    return is_on_own ? self.own_signal_stack : self.programs_signal_stack;
}

/* libc frees a thread's memory after the library has told of the thread's end. */
static void finish_call(struct message *message, enum call_family family)
{
    if (!self.tid && self.exit_rounds)
        message->tid = process.pid;
    message->sample.event = family;
    message_send(message);
}

static bool send_with_stack(enum call_family family, const void *details, size_t size)
{
    ucontext_t context;

    context.uc_stack = signal_stack_in_use();
    save_registers(&context);
    struct message *message = snapshot_as(MESSAGE_CALL, &context, size);
    if (!message)
        return false;
    memcpy(message_payload(message) + sizeof(saved_registers), details, size);
    finish_call(message, family);
    return true;
}

static bool send_without_stack(enum call_family family, const void *details, size_t size)
{
    struct message *message = message_begin(MESSAGE_CALL_NOTE, size);

    if (!message)
        return false;
    message->part_sizes[0] = size;
    memcpy(message_payload(message), details, size);
    finish_call(message, family);
    return true;
}

static bool send_if_recorded(enum call_family family, const void *details, size_t size,
                             bool wants_stack)
{
    if (!begin_system_calls())
        return false;
    bool was_sent =
        is_in_own_process() && ((wants_stack && send_with_stack(family, details, size)) ||
                                send_without_stack(family, details, size));
    end_system_calls();
    return was_sent;
}

bool send_call(enum call_family family, const void *details, size_t size)
{
    return send_if_recorded(family, details, size, true);
}

bool send_call_note(enum call_family family, const void *details, size_t size)
{
    return send_if_recorded(family, details, size, false);
}

void tell_wrappers(enum occasion occasion)
{
    if (tell_heap_wrappers)
        tell_heap_wrappers(occasion);
    if (tell_io_wrappers)
        tell_io_wrappers(occasion);
}
