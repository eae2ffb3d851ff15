/* Gives a sample whose stack copy was cut short those outer frames that are certain.
 *
 * Reading the stack again later is no evidence of who the callers were, and however many reads
 * agree, a rare caller can slip between them. So only frames that a thread enters once are kept:
 * its entry, libc's start-up, and `main` or the thread's function. Whole stacks from both before
 * and after the sample must agree on them. They come from the thread's other samples, or else from
 * reading it live. */
#pragma once

#include "record/stacks.h"

/* Notes the whole stack that was just unwound. */
void outer_frames_witness(struct stacks *stacks, struct live_thread *thread, uint64_t time);

/* Takes over the cut sample that was just unwound, and adds it to the profile sooner or later. */
void outer_frames_add_cut(struct stacks *stacks, struct live_thread *thread,
                          const struct record *record, struct sample sample);

/* Gives up on the waiting samples from before a time. */
void outer_frames_expire(struct stacks *stacks, struct live_thread *thread, uint64_t time);
