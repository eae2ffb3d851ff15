#include "formats/hpctoolkit/draft.h"

#include "analysis/tree.h"
#include "base/order.h"

#include <sys/param.h>

static uint64_t rank_of(const struct run *run)
{
    return run->flags & RUN_HAS_RANK ? run->rank : UINT64_MAX;
}

/* Where a step leaves off in the tree. Its line stands below the loops that follow it, so the
 * line's context is made only when a callee or a cost needs it. */
struct position {
    uint32_t scope; /* a function's or a loop's context; zero if the step has not been placed */
    uint32_t frame; /* that has the line */
    uint32_t line;  /* the line's context, once it is made */
};

struct builder {
    struct draft *draft;
    struct row_index index;
    struct position *positions[ENTRY_TYPE_COUNT]; /* by the kind of thread, and then by step */
    id_vector pending;
};

static uint32_t add_context(struct builder *builder, struct context context)
{
    return row_intern(&builder->index, &builder->draft->contexts, context);
}

static uint32_t line_context(struct builder *builder, struct position *position)
{
    const struct frame *frame = &builder->draft->selection->profile->frames.items[position->frame];

    if (!position->line && (frame->file || frame->line))
        position->line = add_context(builder, (struct context){.parent = position->scope,
                                                               .type = CONTEXT_LINE,
                                                               .subject = frame->file,
                                                               .line = frame->line});
    return position->line ? position->line : position->scope;
}

static struct position place_step(struct builder *builder, uint32_t id, enum db_entry_type entry)
{
    const struct selection *selection = builder->draft->selection;
    const struct step *step = &selection->steps.items[id];
    const struct function *function = step_function(selection, id);
    struct position *above = &builder->positions[entry][step->parent];
    struct context context = {.subject = step_frame(selection, id)->function};

    if (!step->parent) {
        bool is_cut = function_is_marker(function, MARKER_TRUNCATED);
        above->scope =
            add_context(builder, (struct context){.subject = is_cut ? ENTRY_UNKNOWN : entry});
    }
    if (function->kind == FUNCTION_LOOP) {
        context.parent = above->scope;
        context.type = CONTEXT_LOOP;
        return (struct position){.scope = add_context(builder, context), .frame = above->frame};
    }
    context.parent = line_context(builder, above);
    context.type = CONTEXT_FUNCTION;
    context.relation = step->is_inlined && step->parent ? RELATION_INLINED_CALL : RELATION_CALL;
    return (struct position){.scope = add_context(builder, context), .frame = step->frame};
}

static uint32_t context_of_step(struct builder *builder, uint32_t step, enum db_entry_type entry)
{
    const struct selection *selection = builder->draft->selection;

    if (!builder->positions[entry])
        builder->positions[entry] = allocate(selection->steps.count, sizeof(struct position));
    struct position *positions = builder->positions[entry];
    for (uint32_t id = step; id && !positions[id].scope; id = selection->steps.items[id].parent)
        vector_push(&builder->pending, id);
    for (; builder->pending.count; builder->pending.count--) {
        uint32_t id = *vector_last(&builder->pending);
        positions[id] = place_step(builder, id, entry);
    }
    return line_context(builder, &positions[step]);
}

static struct placed_sample place_sample(const struct selection *selection,
                                         const struct sample *sample, uint32_t context)
{
    struct span span = sample_span(selection, sample);
    uint64_t end_us = MIN(span.end_us, selection->kept_span.end_us);

    return (struct placed_sample){
        .end_us = end_us,
        .begin_us = MIN(MAX(span.begin_us, selection->kept_span.begin_us), end_us),
        .weight = selection_weight(selection, sample),
        .metric = sample->metric,
        .context = context};
}

/* A thread keeps one place through its execs and new names. After them all come those of each run's
 * time that no thread is known to have used. */
static void place_samples(struct draft *draft)
{
    const struct selection *selection = draft->selection;
    const struct profile *profile = selection->profile;
    AUTO_FREE uint32_t *first_rows = find_first_rows(profile, true);
    struct builder builder = {.draft = draft};
    uint32_t known_thread = 0;

    vector_resize(&draft->threads, profile->threads.count + profile->runs.count);
    vector_each (sample, &profile->samples) {
        const struct thread *thread = &profile->threads.items[sample->thread];
        uint32_t step = selection_step(selection, sample);
        known_thread = thread_for_run(sample, known_thread);
        if (step == DROPPED_STACK || !sample->weight)
            continue;
        uint32_t run = run_of_thread(profile, known_thread) - profile->runs.items;
        struct draft_thread *owner =
            &draft->threads
                 .items[sample->thread ? first_rows[sample->thread] : profile->threads.count + run];
        bool is_main = thread->tid == profile->processes.items[thread->process].pid;
        uint32_t context =
            context_of_step(&builder, step, is_main ? ENTRY_MAIN_THREAD : ENTRY_OTHER_THREAD);
        owner->run = run;
        owner->thread = sample->thread > owner->thread ? sample->thread : owner->thread;
        vector_push(&owner->samples, place_sample(selection, sample, context));
    }
    for (int entry = 0; entry < ENTRY_TYPE_COUNT; entry++)
        free(builder.positions[entry]);
    row_index_deinit(&builder.index);
    vector_deinit(&builder.pending);
}

/* Leaves only the threads that have a cost, in order of rank, and numbers them. */
static void order_threads(struct draft *draft)
{
    const struct run *runs = draft->selection->profile->runs.items;
    AUTO_VECTOR VECTOR(struct ranked) order = {0};
    __typeof__(draft->threads) kept = {0};

    for (uint32_t i = 0; i < draft->threads.count; i++) {
        const struct draft_thread *thread = &draft->threads.items[i];
        if (thread->samples.count)
            vector_push(&order, {.key = rank_of(&runs[thread->run]), .index = i});
    }
    vector_sort_by_key(&order);
    for (size_t i = 0; i < order.count; i++) {
        vector_push(&kept, draft->threads.items[order.items[i].index]);
        if (i && order.items[i].key == order.items[i - 1].key)
            kept.items[i].number = kept.items[i - 1].number + 1;
    }
    vector_deinit(&draft->threads);
    draft->threads = kept;
}

void draft_init(struct draft *draft, const struct selection *selection)
{
    *draft = (struct draft){.selection = selection};
    /* The root must not be taken for an entry that is all zeroes. */
    vector_push(&draft->contexts, {.subject = ENTRY_TYPE_COUNT});
    place_samples(draft);
    order_threads(draft);

    vector_each (thread, &draft->threads)
        vector_sort_by_key(&thread->samples);
    add_up_cells(draft);
}

void draft_deinit(struct draft *draft)
{
    vector_each (thread, &draft->threads) {
        vector_deinit(&thread->samples);
        vector_deinit(&thread->cells);
    }
    vector_deinit(&draft->threads);
    vector_deinit(&draft->contexts);
}
