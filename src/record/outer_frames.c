#include "record/outer_frames.h"

#include <sys/param.h>

#define LIVE_READ_INTERVAL (20 * MILLISECOND)

static bool is_in_libc(const struct stacks *stacks, struct code_location frame)
{
    return stacks->modules->all.items[frame.module]->is_libc;
}

/* The main thread is _start, two frames of libc and main. Another is two frames and its function.
 */
static size_t entered_once(const struct stacks *stacks, const struct live_thread *thread,
                           const struct witness *witness)
{
    size_t most = MIN(witness->depth, thread->tid == thread->process->pid ? MAX_OUTER_FRAMES
                                                                          : MAX_OUTER_FRAMES - 1);

    for (size_t depth = 2; depth < most; depth++) {
        if (is_in_libc(stacks, witness->frames[depth - 2]) &&
            !is_in_libc(stacks, witness->frames[depth - 1]))
            return depth;
    }
    return most;
}

static bool is_same_function(struct stacks *stacks, struct code_location a, struct code_location b)
{
    uint32_t function = location_of_function(stacks->known, a);

    return function && function == location_of_function(stacks->known, b);
}

/* How many outer frames all the witnesses share. In the last of them, only the function need agree.
 */
static size_t agreed_depth(struct stacks *stacks, const struct live_thread *thread)
{
    const struct thread_stacks *state = &thread->stacks;
    const struct witness *first = &state->witnesses[0];
    size_t agreed = entered_once(stacks, thread, first);

    for (size_t i = 1; i < MIN(state->witness_count, WITNESS_COUNT); i++) {
        const struct witness *other = &state->witnesses[i];
        size_t depth = 0;
        agreed = MIN(agreed, other->depth);
        while (depth < agreed && other->frames[depth].location == first->frames[depth].location)
            depth++;
        if (depth < agreed)
            agreed = depth + is_same_function(stacks, other->frames[depth], first->frames[depth]);
    }
    return agreed;
}

/* The cut may have fallen among the outer frames themselves. */
static bool is_among_visible(struct stacks *stacks, struct code_location frame,
                             const uint32_t *visible, size_t count)
{
    const struct location *locations = stacks->output->profile.locations.items;
    uint32_t module = locations[frame.location].module;

    for (size_t i = 0; i < MIN(count, MAX_OUTER_FRAMES); i++) {
        if (locations[visible[i]].module == module &&
            is_same_function(stacks, frame, (struct code_location){frame.module, visible[i]}))
            return true;
        locations = stacks->output->profile.locations.items;
    }
    return false;
}

static void add_outer_frames(struct stacks *stacks, const struct live_thread *thread,
                             const uint32_t *visible, size_t count)
{
    const struct code_location *frames = thread->stacks.witnesses[0].frames;
    size_t agreed = agreed_depth(stacks, thread);
    size_t depth = 0;

    while (depth < agreed && !is_among_visible(stacks, frames[depth], visible, count))
        depth++;
    uint32_t innermost = depth ? location_of_function(stacks->known, frames[depth - 1]) : 0;
    if (!innermost)
        return;
    for (size_t i = 0; i + 1 < depth; i++)
        vector_push(&stacks->locations, frames[i].location);
    vector_push(&stacks->locations, innermost);
    vector_push(&stacks->locations, stacks_marker_location(stacks, MARKER_FRAMES_OMITTED));
}

static bool has_witness_before(const struct thread_stacks *state, uint64_t time)
{
    for (size_t i = 0; i < MIN(state->witness_count, WITNESS_COUNT); i++) {
        if (state->witnesses[i].time <= time)
            return true;
    }
    return false;
}

/* Adds the waiting samples up to a time to the profile. */
static void release(struct stacks *stacks, struct live_thread *thread, uint64_t until)
{
    struct thread_stacks *state = &thread->stacks;
    size_t released = 0;
    size_t used = 0;

    for (; released < state->cut_samples.count && state->cut_samples.items[released].time <= until;
         released++) {
        struct cut_sample *cut = &state->cut_samples.items[released];
        const uint32_t *visible = state->cut_locations.items + used;
        stacks->locations.count = 0;
        if (state->last_witness_time >= cut->time && has_witness_before(state, cut->time))
            add_outer_frames(stacks, thread, visible, cut->depth);
        stacks->has_outer_frames = stacks->locations.count != 0;
        vector_append(&stacks->locations, visible, cut->depth);
        cut->sample.stack = stacks_intern(stacks, thread, QUALITY_STACK_CUT);
        state->last_stack = state->last_running_stack = cut->sample.stack;
        output_sample(stacks->output, cut->sample);
        used += cut->depth;
    }
    if (released) {
        vector_splice(&state->cut_samples, 0, released, NULL, 0);
        vector_splice(&state->cut_locations, 0, used, NULL, 0);
    }
}

void outer_frames_witness(struct stacks *stacks, struct live_thread *thread, uint64_t time)
{
    struct thread_stacks *state = &thread->stacks;
    struct witness *witness = &state->witnesses[state->witness_count++ % WITNESS_COUNT];

    *witness = (struct witness){.time = time};
    for (size_t i = stacks->unwinder.frames.count; i-- > 0 && witness->depth < MAX_OUTER_FRAMES;) {
        const struct unwound_frame *frame = &stacks->unwinder.frames.items[i];
        uint32_t location = stacks_location(stacks, thread, frame, time);
        if (location)
            witness->frames[witness->depth++] =
                (struct code_location){frame->range->owner, location};
    }
    state->last_witness_time = MAX(state->last_witness_time, time);
    if (state->cut_samples.count)
        release(stacks, thread, state->last_witness_time);
}

void outer_frames_add_cut(struct stacks *stacks, struct live_thread *thread,
                          const struct record *record, struct sample sample)
{
    struct thread_stacks *state = &thread->stacks;

    vector_push(&state->cut_samples, {record->time, sample, stacks->locations.count});
    vector_append(&state->cut_locations, stacks->locations.items, stacks->locations.count);
    if (stacks->modules->is_live &&
        record->time > MAX(state->last_witness_time + LIVE_READ_INTERVAL, state->last_live_read)) {
        state->last_live_read = now();
        if (stacks_unwind_live(stacks, thread, record->sample))
            outer_frames_witness(stacks, thread, state->last_live_read);
    }
    release(stacks, thread, state->last_witness_time);
}

void outer_frames_expire(struct stacks *stacks, struct live_thread *thread, uint64_t time)
{
    release(stacks, thread, time);
}
