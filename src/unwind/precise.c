#include "unwind/precise.h"

/* The event's function is sought among this many of the interrupt's innermost frames. */
#define SKID_DEPTH 2

static uint64_t function_of(const struct unwound_frame *frame)
{
    return unwind_module_function(frame->range->module, address_of_frame(frame));
}

static bool is_same_function(const struct unwound_frame *event, const struct unwound_frame *frame)
{
    uint64_t function = function_of(event);

    return event->range->module == frame->range->module && function &&
           function == function_of(frame);
}

/* False, with the unwinder as that walk left it, if the code is unknown or not yet loaded. */
static bool find_event_frame(struct unwinder *unwinder, code_map *map, uint64_t event_pc,
                             struct unwound_frame *frame)
{
    unwind_from_chain(unwinder, map, &event_pc, 1, false);
    if (!unwinder->frames.count)
        return false;
    *frame = unwinder->frames.items[0];
    return true;
}

/* If the event's function has returned, the interrupt's function may be its caller or a later
 * callee of that, so only the frames outside it are certain. */
static void put_event_innermost(struct unwinder *unwinder, struct unwound_frame event)
{
    size_t depth = 0;

    if (!unwinder->frames.count) {
        vector_push(&unwinder->frames, event);
        return;
    }
    while (depth < SKID_DEPTH && depth < unwinder->frames.count &&
           !is_same_function(&event, &unwinder->frames.items[depth]))
        depth++;
    if (depth == SKID_DEPTH || depth == unwinder->frames.count) {
        event.may_skip_callers = true;
        depth = 0;
    }
    event.sp = unwinder->frames.items[depth].sp;
    vector_splice(&unwinder->frames, 0, depth + 1, &event, 1);
}

void unwind_precise(struct unwinder *unwinder, code_map *map, const struct registers *registers,
                    uint64_t interrupt_pc, struct stack_memory *memory)
{
    struct registers at_interrupt = *registers;
    struct unwound_frame event;

    if (!find_event_frame(unwinder, map, registers->values[REGISTER_PC], &event))
        return;
    register_set(&at_interrupt, REGISTER_PC, interrupt_pc);
    unwind(unwinder, map, &at_interrupt, memory);
    if (unwinder->unloaded)
        return;
    /* From Ice Lake on, some kernels give all registers as they were at the event. */
    bool first_step_failed = unwinder->frames.count < 2 && unwinder->stop != STOP_THREAD_ENTRY;
    if (first_step_failed)
        unwind(unwinder, map, registers, memory);
    else
        put_event_innermost(unwinder, event);
}

void unwind_precise_chain(struct unwinder *unwinder, code_map *map, uint64_t event_pc,
                          const void *addresses, size_t count)
{
    struct unwound_frame event;

    if (!find_event_frame(unwinder, map, event_pc, &event))
        return;
    unwind_from_chain(unwinder, map, addresses, count, false);
    if (!unwinder->unloaded)
        put_event_innermost(unwinder, event);
}
