/* Turns a sample's registers and stack bytes into a stack. It drives the unwinder, and loads or
 * looks for the code that a walk stops at. */
#pragma once

#include "record/recorder.h"
#include "record/tasks.h"

struct stack_walker {
    struct locations *locations;
    struct mapping_finder mapping_finder;
    struct unwinder unwinder;
    byte_vector live_bytes;
};

void stack_walker_deinit(struct stack_walker *walker);

/* Replaces `stack` with the sample's frames in user mode. */
void stack_unwind(struct stack_walker *walker, struct live_thread *thread,
                  const struct record *record, struct stack *stack);

/* Unwinds a sample whose copy was cut short, going on in the thread's memory as it is now. Gives no
 * frames unless that leads to the thread's entry. */
struct outer_frames stack_unwind_live(struct stack_walker *walker, struct live_thread *thread,
                                      const struct record *record);
