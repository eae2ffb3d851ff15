/* Splices a sample's Python frames in among its native frames.
 *
 * One call of CPython's evaluator runs one or more Python frames, and they go just above its native
 * frame. From 3.11 on each call leaves an address on the C stack, which tells that frame in any
 * build. Before, each Python frame has a call of its own, so the two lists are paired in order. */
#pragma once

#include "record/script_locations.h"
#include "record/stack_walker.h"

struct native_frame {
    const struct unwound_frame *unwound;
    size_t position; /* in the stack's locations */
};

/* All zeroes is ready for use. */
struct python_splicer {
    struct script_locations scripts;
    VECTOR(struct address_range) evaluators; /* by module, once it has been looked for there */
    struct map evaluator_calls;              /* the sites that have been seen to call one */

    /* Their memory is used again for each sample. */
    VECTOR(struct native_frame) natives; /* outermost first */
    id_vector places;                    /* for each Python frame, an index into those */
    id_vector merged;
};

void python_splicer_deinit(struct python_splicer *splicer);

/* `stack` must be as the walker's last walk left it, but for frames taken off its end. */
void splice_python_frames(struct python_splicer *splicer, struct stack_walker *walker,
                          struct live_thread *thread, const struct record *record,
                          struct stack *stack);
