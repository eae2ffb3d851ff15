#include "record/python_frames.h"

#include "binary/exports.h"

#define EVALUATOR "_PyEval_EvalFrameDefault"
/* The place of a frame whose call of the evaluator is among the native frames that are missing. */
#define BEYOND_THE_ROOT 0

/* The work on one sample. Python frames are numbered from the outermost, like the native ones. */
struct splice {
    struct python_splicer *splicer;
    struct locations *locations;
    struct live_thread *thread;
    const struct python_stack *python;
    struct stack *stack;
    bool is_exact; /* each frame was paired with a call of its own */
};

void python_splicer_deinit(struct python_splicer *splicer)
{
    script_locations_deinit(&splicer->scripts);
    vector_deinit(&splicer->evaluators);
    map_deinit(&splicer->evaluator_calls);
    vector_deinit(&splicer->natives);
    vector_deinit(&splicer->places);
    vector_deinit(&splicer->merged);
}

static const struct python_frame *python_frame_at(const struct splice *splice, size_t depth)
{
    return &splice->python->frames[splice->python->count - 1 - depth];
}

/* The stack has markers that the walk has not, and lacks Sonde's own frames. */
static void list_natives(struct splice *splice, const struct unwinder *unwinder, uint64_t time_ns)
{
    const id_vector *locations = &splice->stack->locations;
    struct live_thread *thread = splice->thread;
    size_t position = 0;

    splice->splicer->natives.count = 0;
    for (size_t i = unwinder->frames.count; i-- > 0;) {
        const struct unwound_frame *frame = &unwinder->frames.items[i];
        uint32_t location = location_of_frame(splice->locations, &thread->process->space,
                                              thread->tid, frame, time_ns);
        while (location && position < locations->count && locations->items[position] != location)
            position++;
        if (location && position < locations->count)
            vector_push(&splice->splicer->natives, {.unwound = frame, .position = position++});
    }
}

/* The native frame from `first` on that holds an address of the stack, or zero. A frame reaches
 * from its own stack pointer up to its caller's. */
static size_t native_around(const struct python_splicer *splicer, size_t first, uint64_t address)
{
    const struct native_frame *natives = splicer->natives.items;

    if (!splicer->natives.count || (first == 1 && address >= natives[0].unwound->sp))
        return 0;
    for (size_t i = first; i < splicer->natives.count; i++) {
        if (address >= natives[i].unwound->sp && address < natives[i - 1].unwound->sp)
            return i;
    }
    return 0;
}

static void place_by_address(struct splice *splice)
{
    size_t place = BEYOND_THE_ROOT;

    for (size_t depth = 0; depth < splice->python->count; depth++) {
        const struct python_frame *frame = python_frame_at(splice, depth);
        if (frame->is_entry) {
            size_t found = native_around(splice->splicer, place + 1, frame->stack_address);
            splice->is_exact &= found || place == BEYOND_THE_ROOT;
            place = found ? found : place;
        }
        splice->splicer->places.items[depth] = place;
    }
}

static struct address_range evaluator_of(struct splice *splice, const struct code_range *range)
{
    struct address_range *known = vector_slot(&splice->splicer->evaluators, range->owner);
    const struct image *image = module_of(splice->locations->modules, range)->image;
    Elf64_Sym symbol;

    if (known->end)
        return *known;
    if (image && image_find_export(image, EVALUATOR, &symbol))
        *known = (struct address_range){symbol.st_value, symbol.st_value + symbol.st_size};
    else
        *known = (struct address_range){UINT64_MAX, UINT64_MAX};
    return *known;
}

/* Compilers move a function's rare paths out of its symbol, and a stripped build does not name
 * them. They are known by their callers, which call nothing else. */
static bool is_evaluator(struct splice *splice, size_t index)
{
    struct python_splicer *splicer = splice->splicer;
    const struct unwound_frame *frame = splicer->natives.items[index].unwound;
    const struct unwound_frame *caller = splicer->natives.items[index - 1].unwound;

    if (map_get(&splicer->evaluator_calls, caller->site))
        return frame->range->owner == caller->range->owner;
    if (!range_contains(evaluator_of(splice, frame->range),
                        address_for_lookup(address_of_frame(frame))))
        return false;
    if (frame->range->owner == caller->range->owner)
        map_put(&splicer->evaluator_calls, caller->site, true);
    return true;
}

/* Pairs from the root where there is one, since the innermost call may not have its frame yet. */
static void place_in_order(struct splice *splice)
{
    uint32_t *places = splice->splicer->places.items;
    size_t native_count = splice->splicer->natives.count;
    size_t count = splice->python->count;
    size_t paired = 0;

    memset(places, BEYOND_THE_ROOT, count * sizeof *places);
    if (splice->stack->quality >= QUALITY_FIRST_TRUNCATED || splice->python->is_cut) {
        for (size_t i = native_count; i-- > 1 && paired < count;) {
            for (bool is_in_call = is_evaluator(splice, i); is_in_call && paired < count;
                 paired++) {
                places[count - 1 - paired] = i;
                is_in_call = !splice->python->frames[paired].is_entry;
            }
        }
        return;
    }
    for (size_t i = 1; i < native_count && paired < count; i++) {
        if (is_evaluator(splice, i))
            places[paired++] = i;
    }
    splice->is_exact = paired == count;
    for (; paired && paired < count; paired++)
        places[paired] = places[paired - 1];
}

/* Whether the sample has a call of the evaluator that none of the frames is in. */
static bool has_deeper_call(struct splice *splice)
{
    size_t place = *vector_last(&splice->splicer->places);

    for (size_t i = place + 1; i < splice->splicer->natives.count; i++) {
        if (is_evaluator(splice, i))
            return true;
    }
    return false;
}

/* Frames that were read after the sample may have moved on. That does no harm while only the
 * interpreter ran under them, as they are a fair sample of their own. But other code must not
 * appear under a line that did not call it. */
static bool can_keep_all(struct splice *splice)
{
    const struct python_stack *python = splice->python;
    const struct native_frame *natives = splice->splicer->natives.items;

    if (python->doubt == PYTHON_TOO_LATE)
        return false;
    if (!python->is_inferred || (python->doubt == PYTHON_NOT_IN_DOUBT && !has_deeper_call(splice)))
        return true;
    size_t place = splice->splicer->places.items[saturating_sub(python->lasting_count, 1)];
    for (size_t i = place + 1; i < splice->splicer->natives.count; i++) {
        if (natives[i].unwound->range->owner != natives[place].unwound->range->owner)
            return false;
    }
    return place != BEYOND_THE_ROOT;
}

static void add_omission(const struct splice *splice)
{
    vector_push(
        &splice->splicer->merged,
        profile_marker_location(&splice->locations->output->profile, MARKER_FRAMES_OMITTED));
}

/* Where in the stack's locations the Python frames of a place go. [truncated] stays first. */
static size_t position_of(const struct splice *splice, size_t place)
{
    return splice->splicer->natives.count ? splice->splicer->natives.items[place].position
                                          : splice->stack->locations.count > 0;
}

static void merge(struct splice *splice)
{
    struct python_splicer *splicer = splice->splicer;
    const uint32_t *places = splicer->places.items;
    id_vector native = splice->stack->locations;
    bool keeps_all = can_keep_all(splice);
    size_t count = keeps_all ? splice->python->count : splice->python->lasting_count;
    size_t copied = 0;

    splicer->merged.count = 0;
    for (size_t depth = 0; depth < count; depth++) {
        struct python_frame frame = *python_frame_at(splice, depth);
        size_t position = position_of(splice, places[depth]);
        bool is_last = depth + 1 == count;
        vector_append(&splicer->merged, native.items + copied, position - copied);
        copied = position;
        if (!depth && splice->python->is_cut)
            add_omission(splice);
        if (is_last && !keeps_all)
            frame.line = 0;
        vector_push(&splicer->merged, script_location(&splicer->scripts, splice->locations->modules,
                                                      splice->thread, &frame));
        if ((is_last && (!keeps_all || splice->python->lacks_inner_frames)) ||
            (places[depth] == BEYOND_THE_ROOT && (is_last || places[depth + 1] != BEYOND_THE_ROOT)))
            add_omission(splice);
    }
    vector_append(&splicer->merged, native.items + copied, native.count - copied);
    splice->stack->locations = splicer->merged;
    splicer->merged = native;
}

/* A walk by frame pointers alone gives no stack pointers, and a stack may be cut before its first
 * entry. */
static bool has_addresses(const struct splice *splice)
{
    const struct python_stack *python = splice->python;

    if (splice->splicer->natives.count && !splice->splicer->natives.items[0].unwound->sp)
        return false;
    for (size_t i = 0; i < python->count; i++) {
        if (python->frames[i].is_entry)
            return python->frames[i].stack_address;
    }
    return false;
}

void splice_python_frames(struct python_splicer *splicer, struct stack_walker *walker,
                          struct live_thread *thread, const struct record *record,
                          struct stack *stack)
{
    const struct python_stack *python = &record->sample->python;
    struct splice splice = {.splicer = splicer,
                            .locations = walker->locations,
                            .thread = thread,
                            .python = python,
                            .stack = stack,
                            .is_exact = true};

    if (!python->count)
        return;
    list_natives(&splice, &walker->unwinder, record->time_ns);
    vector_resize(&splicer->places, python->count);
    if (has_addresses(&splice))
        place_by_address(&splice);
    else
        place_in_order(&splice);
    merge(&splice);
    if (stack->quality == QUALITY_COMPLETE && (python->is_inferred || !splice.is_exact))
        stack->quality = QUALITY_INFERRED;
}
