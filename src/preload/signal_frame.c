/* A thread has a signal stack of ours even if the program gave it none, so the kernel puts some of
 * the program's handlers there that would have run on the thread's own stack. They may need all of
 * that stack's room, or to be within it, as for a garbage collector. So the kernel's frame is moved
 * to where it would have been, and the handler is entered as the kernel would have entered it. */
#include "preload/library.h"

#include <string.h>

#define RED_ZONE 128
#define FRAME_ALIGNMENT ((uintptr_t)64)

#if defined(__x86_64__)
/* Below the context lies the return address. */
static uintptr_t start_of(const struct signal_frame *frame)
{
    return (uintptr_t)frame->context - sizeof(void *);
}

static bool is_from_kernel(const struct signal_frame *frame)
{
    return frame->entry_sp == (uintptr_t)frame->context;
}

static _Noreturn void enter_copy(const struct signal_frame *frame, uintptr_t distance, int signal,
                                 signal_handler *handler)
{
    ucontext_t *context = (ucontext_t *)((uintptr_t)frame->context + distance);
    fpregset_t *float_registers = &context->uc_mcontext.fpregs;

    if (*float_registers)
        *float_registers = (fpregset_t)((uintptr_t)*float_registers + distance);
    __asm__ volatile("mov %0, %%rsp; mov %1, %%rbp; jmp *%2"
                     :
                     : "c"(start_of(frame) + distance), "a"(frame->entry_frame_pointer),
                       "b"(handler), "D"((long)signal), "S"((uintptr_t)frame->info + distance),
                       "d"(context)
                     : "memory");
    __builtin_unreachable();
}
#else
static uintptr_t start_of(const struct signal_frame *frame)
{
    return (uintptr_t)frame->info;
}

static bool is_from_kernel(const struct signal_frame *frame)
{
    return frame->entry_sp == (uintptr_t)frame->info;
}

static _Noreturn void enter_copy(const struct signal_frame *frame, uintptr_t distance, int signal,
                                 signal_handler *handler)
{
    ucontext_t *context = (ucontext_t *)((uintptr_t)frame->context + distance);

    /* Registers that do not fit in the context, such as long vectors, are reached by a pointer. */
    for (struct _aarch64_ctx *part = (void *)context->uc_mcontext.__reserved; part->size;
         part = (void *)((char *)part + part->size)) {
        if (part->magic == EXTRA_MAGIC)
            ((struct extra_context *)part)->datap += distance;
    }
    register uintptr_t x0 __asm__("x0") = (uintptr_t)signal;
    register uintptr_t x1 __asm__("x1") = (uintptr_t)frame->info + distance;
    register uintptr_t x2 __asm__("x2") = (uintptr_t)context;
    register uintptr_t x3 __asm__("x3") = frame->entry_frame_pointer + distance;
    register uintptr_t x4 __asm__("x4") = frame->return_address;
    register uintptr_t x16 __asm__("x16") = (uintptr_t)handler;
    __asm__ volatile("mov sp, x1; mov x29, x3; mov x30, x4; br x16"
                     :
                     : "r"(x0), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x16)
                     : "memory");
    __builtin_unreachable();
}
#endif

/* Go asks the kernel itself for the thread's signal stack, and takes ours for its own. */
static bool may_have_taken_our_stack(void)
{
    struct sigaction preemption = {0};

    set_programs_action(SIGURG, NULL, &preemption);
    return preemption.sa_flags & SA_ONSTACK;
}

static bool is_misplaced(const struct signal_frame *frame, bool wants_signal_stack)
{
    if (!is_from_kernel(frame) ||
        !span_contains(span_of_stack(&frame->context->uc_stack), start_of(frame)) ||
        !span_contains(self.stack, interrupted_sp(frame->context)) ||
        span_contains(span_of_stack(&frame->context->uc_stack), interrupted_sp(frame->context)))
        return false;
    return !wants_signal_stack ||
           (frame->context->uc_stack.ss_sp == self.own_signal_stack.ss_sp &&
            self.programs_signal_stack.ss_flags & SS_DISABLE && !may_have_taken_our_stack());
}

void run_programs_handler(const struct signal_frame *frame, int signal, signal_handler *handler,
                          bool wants_signal_stack)
{
    if (!is_misplaced(frame, wants_signal_stack)) {
        handler(signal, frame->info, frame->context);
        return;
    }
    uintptr_t start = start_of(frame);
    uintptr_t end = span_of_stack(&frame->context->uc_stack).high;
    uintptr_t distance = (interrupted_sp(frame->context) - RED_ZONE - end) & -FRAME_ALIGNMENT;

    memcpy((void *)(start + distance), (void *)start, end - start);
    enter_copy(frame, distance, signal, handler);
}
