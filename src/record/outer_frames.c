#include "record/outer_frames.h"

#include <sys/param.h>

#define LIVE_READ_INTERVAL (20 * MILLISECOND)

static bool is_in_libc(const struct locations *locations, struct code_location frame)
{
    return locations->modules->all.items[frame.module]->role == ROLE_LIBC;
}

/* The main thread is _start, two frames of libc and main. Another is two frames and its function.
 */
static size_t entered_once(const struct locations *locations, const struct live_thread *thread,
                           const struct outer_frames *outer)
{
    bool is_main = thread->tid == thread->process->pid;
    size_t most = MIN(outer->depth, is_main ? MAX_OUTER_FRAMES : MAX_OUTER_FRAMES - 1);

    for (size_t depth = 2; depth < most; depth++) {
        if (is_in_libc(locations, outer->frames[depth - 2]) &&
            !is_in_libc(locations, outer->frames[depth - 1]))
            return depth;
    }
    return most;
}

static bool is_same_function(struct locations *locations, struct code_location a,
                             struct code_location b)
{
    uint32_t function = location_of_function(locations, a);

    return function && function == location_of_function(locations, b);
}

static size_t remembered_count(const struct thread_outer_frames *state)
{
    return MIN(state->whole_count, REMEMBERED_WHOLE_STACKS);
}

/* How many outer frames the whole stacks share. In the last of them, only the function need agree.
 */
static size_t agreed_depth(struct locations *locations, const struct live_thread *thread)
{
    const struct thread_outer_frames *state = &thread->outer_frames;
    const struct outer_frames *first = &state->latest[0].outer;
    size_t agreed = entered_once(locations, thread, first);

    for (size_t i = 1; i < remembered_count(state); i++) {
        const struct outer_frames *other = &state->latest[i].outer;
        size_t depth = 0;
        agreed = MIN(agreed, other->depth);
        while (depth < agreed && other->frames[depth].location == first->frames[depth].location)
            depth++;
        if (depth < agreed &&
            is_same_function(locations, other->frames[depth], first->frames[depth]))
            depth++;
        agreed = depth;
    }
    return agreed;
}

/* The cut may have fallen among the outer frames themselves. */
static bool is_in_stack(struct locations *locations, struct code_location frame,
                        const struct stack *stack)
{
    const struct profile *profile = &locations->output->profile;
    uint32_t module_row = profile->locations.items[frame.location].module;

    for (size_t i = 1; i < MIN(stack->locations.count, 1 + MAX_OUTER_FRAMES); i++) {
        struct code_location other = {.module = frame.module,
                                      .location = stack->locations.items[i]};
        if (profile->locations.items[other.location].module == module_row &&
            is_same_function(locations, frame, other))
            return true;
    }
    return false;
}

/* Python's frames reach their own root, so there is nothing that a reader would want above them. */
static bool begins_with_script(const struct profile *profile, const struct stack *stack)
{
    uint32_t first = stack->locations.count > 1 ? stack->locations.items[1] : 0;

    return profile->modules.items[profile->locations.items[first].module].kind == MODULE_SCRIPT;
}

/* Puts the agreed frames and [frames omitted] in place of [truncated]. */
static void splice_outer_frames(struct locations *locations, const struct live_thread *thread,
                                struct stack *stack)
{
    const struct code_location *frames = thread->outer_frames.latest[0].outer.frames;
    size_t agreed = agreed_depth(locations, thread);
    uint32_t spliced[MAX_OUTER_FRAMES + 1];
    size_t depth = 0;

    for (; depth < agreed && !is_in_stack(locations, frames[depth], stack); depth++)
        spliced[depth] = frames[depth].location;
    uint32_t innermost = depth ? location_of_function(locations, frames[depth - 1]) : 0;
    if (!innermost)
        return;
    spliced[depth - 1] = innermost;
    spliced[depth] = profile_marker_location(&locations->output->profile, MARKER_FRAMES_OMITTED);
    vector_splice(&stack->locations, 0, 1, spliced, depth + 1);
}

static bool lies_between_whole_stacks(const struct thread_outer_frames *state, uint64_t time_ns)
{
    for (size_t i = 0; i < remembered_count(state); i++) {
        if (state->latest[i].time_ns <= time_ns)
            return time_ns <= state->last_whole_ns;
    }
    return false;
}

void outer_frames_note_whole(struct live_thread *thread, const struct outer_frames *outer,
                             uint64_t time_ns)
{
    struct thread_outer_frames *state = &thread->outer_frames;

    state->latest[state->whole_count++ % REMEMBERED_WHOLE_STACKS] =
        (struct whole_stack){.time_ns = time_ns, .outer = *outer};
    state->last_whole_ns = MAX(state->last_whole_ns, time_ns);
}

void outer_frames_hold(struct stack_walker *walker, struct live_thread *thread,
                       const struct record *record, const struct stack *stack, struct charge charge)
{
    struct thread_outer_frames *state = &thread->outer_frames;

    charge.row.quality = stack->quality;
    vector_push(&state->held,
                {.time_ns = record->time_ns, .charge = charge, .depth = stack->locations.count});
    vector_append(&state->held_locations, stack->locations.items, stack->locations.count);
    if (stack->quality != QUALITY_STACK_CUT || !walker->locations->modules->is_live ||
        record->time_ns <= MAX(state->last_whole_ns + LIVE_READ_INTERVAL, state->last_live_read_ns))
        return;
    state->last_live_read_ns = now();
    struct outer_frames outer = stack_unwind_live(walker, thread, record);
    if (outer.depth)
        outer_frames_note_whole(thread, &outer, state->last_live_read_ns);
}

static void forget_released(struct thread_outer_frames *state)
{
    if (!state->released)
        return;
    vector_splice(&state->held, 0, state->released, NULL, 0);
    vector_splice(&state->held_locations, 0, state->released_locations, NULL, 0);
    state->released = 0;
    state->released_locations = 0;
}

bool outer_frames_release(struct locations *locations, struct live_thread *thread,
                          uint64_t expiry_ns, struct stack *stack, struct charge *charge)
{
    struct thread_outer_frames *state = &thread->outer_frames;

    if (state->released == state->held.count ||
        state->held.items[state->released].time_ns > MAX(expiry_ns, state->last_whole_ns)) {
        forget_released(state);
        return false;
    }
    const struct held_sample *held = &state->held.items[state->released++];
    stack->quality = held->charge.row.quality;
    stack->outer.depth = 0;
    stack->locations.count = 0;
    vector_append(&stack->locations, state->held_locations.items + state->released_locations,
                  held->depth);
    state->released_locations += held->depth;
    if (stack->quality == QUALITY_STACK_CUT && lies_between_whole_stacks(state, held->time_ns) &&
        !begins_with_script(&locations->output->profile, stack))
        splice_outer_frames(locations, thread, stack);
    *charge = held->charge;
    return true;
}
