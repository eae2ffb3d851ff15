/* Turns a sample's registers and stack bytes into locations, and locations into a node of the
 * profile. */
#pragma once

#include "record/locations.h"
#include "record/tasks.h"

struct stacks {
    struct output *output;
    struct modules *modules;
    struct tasks *tasks;
    struct locations *known;
    bool sees_switches;
    /* Optional: looks for mappings that the stream has left out. */
    void (*find_mappings)(void *context, uint32_t pid, uint32_t tid);
    void *context;

    struct unwinder unwinder;
    id_vector locations;   /* of the stack in hand, outermost first */
    bool has_outer_frames; /* it is truncated in the middle, at [frames omitted] */
    byte_vector live_stack;
};

void stacks_deinit(struct stacks *stacks);

/* Unwinds a sample into `stacks->locations`, and says how well. */
enum quality stacks_unwind(struct stacks *stacks, struct live_thread *thread,
                           const struct record *record);

/* Unwinds the same sample again, going on in the thread's stack as it is now, to `unwinder.frames`.
 */
bool stacks_unwind_live(struct stacks *stacks, struct live_thread *thread,
                        const struct sample_record *sample);

uint32_t stacks_location(struct stacks *stacks, struct live_thread *thread,
                         const struct unwound_frame *frame, uint64_t time);
uint32_t stacks_marker_location(struct stacks *stacks, enum marker marker);

/* The node for `stacks->locations`, under [truncated] if the quality calls for that. */
uint32_t stacks_intern(struct stacks *stacks, struct live_thread *thread, enum quality quality);
