/* Gives a sample whose stack copy was cut short those outer frames that are certain.
 *
 * Reading the stack again later is no evidence of who the callers were, and however many reads
 * agree, a rare caller can slip between them. So only frames that a thread enters once are kept:
 * its entry, libc's start-up, and `main` or the thread's function. Whole stacks from both before
 * and after the sample must agree on them. They come from the thread's other samples, or else from
 * reading it live. */
#pragma once

#include "record/stack_walker.h"

/* Notes a stack that reached the thread's entry. */
void outer_frames_note_whole(struct live_thread *thread, const struct outer_frames *outer,
                             uint64_t time_ns);

/* Keeps a sample until a later whole stack can vouch for its outer frames, if its stack was cut, or
 * else until those before it have left. */
void outer_frames_hold(struct stack_walker *walker, struct live_thread *thread,
                       const struct record *record, const struct stack *stack,
                       struct charge charge);

/* Gives back the oldest held sample, if a whole stack has been seen since or it is from no later
 * than `expiry_ns`. Its stack has the outer frames spliced in where they are certain. */
bool outer_frames_release(struct locations *locations, struct live_thread *thread,
                          uint64_t expiry_ns, struct stack *stack, struct charge *charge);
