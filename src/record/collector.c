#include "record/collector.h"

#include "record/outer_frames.h"

static const struct collector_type *const collector_types[] = {
    [METRIC_OF_EVENT] = &event_collector,
    [METRIC_OF_CPU_TIME] = &cpu_time_collector,
    [METRIC_OF_WALL_TIME] = &wall_time_collector,
    [METRIC_OF_HEAP] = &heap_collector,
    [METRIC_OF_IO] = &io_collector,
};

/* Puts frames into a stack that unwinding cannot give, such as the kernel's or an interpreter's. */
typedef void splicer(struct collection *collection, struct live_thread *thread,
                     const struct record *record, struct stack *stack);

static void splice_python(struct collection *collection, struct live_thread *thread,
                          const struct record *record, struct stack *stack)
{
    splice_python_frames(&collection->python, &collection->walker, thread, record, stack);
}

static void append_kernel_frames(struct collection *collection, const struct call_chain *chain,
                                 struct stack *stack)
{
    const struct kernel_locator *locator = &collection->kernel_locator;

    if (locator->append)
        locator->append(locator->context, chain, &stack->locations);
    else
        locations_append_kernel(collection->walker.locations, chain, &stack->locations);
}

static void splice_kernel_frames(struct collection *collection, struct live_thread *thread,
                                 const struct record *record, struct stack *stack)
{
    const struct sample_record *sample = record->sample;
    struct call_chain event = {.addresses = (const uint8_t *)&sample->event_pc, .count = 1};
    size_t user_depth = stack->locations.count;

    (void)thread;
    if (!sample->in_kernel)
        return;
    append_kernel_frames(collection, &sample->kernel_chain, stack);
    if (sample->event_pc && stack->locations.count > user_depth) {
        stack->locations.count--; /* the interrupt's instruction gives way to the event's */
        append_kernel_frames(collection, &event, stack);
    }
}

/* Python's comes first, as it needs the stack as it was unwound. */
static splicer *const splicers[] = {splice_python, splice_kernel_frames};

static struct collector *add_collector(struct collection *collection,
                                       const struct recorded_event *event)
{
    const struct collector_type *type = collector_types[event->kind];
    struct collector *collector = allocate(1, type->size);

    *collector = (struct collector){
        .type = type, .collection = collection, .index = collection->collectors.count};
    collector->metric = type->init(collector, event);
    vector_push(&collection->collectors, collector);
    if (type->observe || type->observe_charge)
        vector_push(&collection->observers, collector);
    return collector;
}

void collection_add_collectors(struct collection *collection,
                               const struct recorder_options *options)
{
    /* The first metric is the one that reports rank by. */
    if (options->with_wall_time)
        add_collector(collection, &(struct recorded_event){.kind = METRIC_OF_WALL_TIME,
                                                           .period = options->events[0].period});
    for (size_t i = 0; i < options->event_count; i++)
        vector_push(&collection->by_event, add_collector(collection, &options->events[i]));
    if (options->with_memory)
        add_collector(collection, &(struct recorded_event){.kind = METRIC_OF_HEAP});
    if (options->with_io)
        add_collector(collection, &(struct recorded_event){.kind = METRIC_OF_IO});
    if (options->with_wall_time && collection->output->task_rows == TASK_ROWS_WRITTEN)
        profile_declare_caused_wait(&collection->output->profile);
}

void collection_deinit(struct collection *collection)
{
    vector_each (collector, &collection->collectors) {
        if ((*collector)->type->deinit)
            (*collector)->type->deinit(*collector);
        free(*collector);
    }
    vector_deinit(&collection->collectors);
    vector_deinit(&collection->by_event);
    vector_deinit(&collection->observers);
    stack_deinit(&collection->stack);
    python_splicer_deinit(&collection->python);
    stack_walker_deinit(&collection->walker);
}

void *collector_thread_state(const struct collector *collector, struct live_thread *thread)
{
    void **state = vector_slot(&thread->collector_states, collector->index);

    if (!*state)
        *state = allocate(1, collector->type->thread_state_size);
    return *state;
}

void collection_forget_thread(struct collection *collection, struct live_thread *thread)
{
    for (size_t i = 0; i < thread->collector_states.count; i++) {
        const struct collector_type *type = collection->collectors.items[i]->type;
        void *state = thread->collector_states.items[i];
        if (state && type->deinit_thread_state)
            type->deinit_thread_state(state);
        free(state);
    }
    vector_deinit(&thread->collector_states);
}

static void enter(struct collection *collection, struct live_thread *thread,
                  const struct charge *charge)
{
    vector_push(&collection->output->profile.samples, charge->row);
    vector_each (observer, &collection->observers) {
        if ((*observer)->type->observe_charge && *observer != charge->collector)
            (*observer)->type->observe_charge(*observer, thread, charge);
    }
}

void collect_row(struct collector *collector, struct sample row)
{
    row.metric = collector->metric;
    if (row.weight)
        enter(collector->collection, NULL, &(struct charge){.collector = collector, .row = row});
}

void collect_unsampled(struct collector *collector, uint32_t thread_row, uint64_t time_ns,
                       uint64_t weight, enum marker marker)
{
    struct output *output = collector->collection->output;

    if (weight)
        collect_row(collector,
                    (struct sample){.time_us = output_time_us(output, time_ns),
                                    .weight = weight,
                                    .thread = thread_row,
                                    .stack = profile_marker_node(&output->profile, 0, marker),
                                    .quality = QUALITY_NOT_A_SAMPLE});
}

/* A call's stack is taken inside the library, whose other frames the walk has left out. */
static void drop_sending_frame(const struct profile *profile, struct stack *stack)
{
    id_vector *locations = &stack->locations;
    uint32_t innermost = locations->count ? locations->items[locations->count - 1] : 0;

    if (innermost && innermost == profile->marker_locations[MARKER_SONDE])
        locations->count--;
}

static void unwind_and_splice(struct collection *collection, struct live_thread *thread,
                              const struct record *record, struct stack *stack)
{
    stack_unwind(&collection->walker, thread, record, stack);
    if (record->kind == RECORD_CALL)
        drop_sending_frame(&collection->output->profile, stack);
    for (size_t i = 0; i < COUNT_OF(splicers); i++)
        splicers[i](collection, thread, record, stack);
}

struct interned_stack collect_stack(struct collector *collector, struct live_thread *thread,
                                    const struct record *record)
{
    struct collection *collection = collector->collection;
    struct stack *stack = &collection->stack;

    tasks_use_row(thread);
    if (record->kind == RECORD_CALL && !record->sample->call.has_stack)
        return (struct interned_stack){
            .node = profile_marker_node(&collection->output->profile, 0, MARKER_LOST),
            .quality = QUALITY_NOT_A_SAMPLE};
    unwind_and_splice(collection, thread, record, stack);
    return (struct interned_stack){
        .node = stack_intern(&collection->output->profile, &thread->path, stack),
        .quality = stack->quality};
}

static void enter_with_stack(struct collection *collection, struct live_thread *thread,
                             struct charge charge, const struct stack *stack)
{
    charge.row.stack = stack_intern(&collection->output->profile, &thread->path, stack);
    charge.row.quality = stack->quality;
    enter(collection, thread, &charge);
}

void collection_release_held(struct collection *collection, struct live_thread *thread,
                             uint64_t expiry_ns)
{
    struct stack *stack = &collection->stack;
    struct charge charge;

    while (outer_frames_release(collection->walker.locations, thread, expiry_ns, stack, &charge))
        enter_with_stack(collection, thread, charge, stack);
}

void collect_sample(struct collector *collector, struct live_thread *thread,
                    const struct record *record, uint64_t weight)
{
    struct collection *collection = collector->collection;
    struct stack *stack = &collection->stack;
    struct charge charge = {.collector = collector,
                            .row = {.time_us = output_time_us(collection->output, record->time_ns),
                                    .weight = weight,
                                    .thread = thread->row,
                                    .metric = collector->metric},
                            .thread_cpu_ns = thread->account.cpu_ns};

    tasks_use_row(thread);
    unwind_and_splice(collection, thread, record, stack);
    if (stack->outer.depth)
        outer_frames_note_whole(thread, &stack->outer, record->time_ns);
    /* Observers see a thread's samples in order, so none overtakes one that is held. */
    if (stack->quality == QUALITY_STACK_CUT || thread->outer_frames.held.count) {
        outer_frames_hold(&collection->walker, thread, record, stack, charge);
        collection_release_held(collection, thread, 0);
    } else {
        enter_with_stack(collection, thread, charge, stack);
    }
}

static struct collector *collector_of(const struct collection *collection, uint32_t event)
{
    return event < collection->by_event.count ? collection->by_event.items[event] : NULL;
}

void collection_take(struct collection *collection, struct live_thread *thread,
                     const struct record *record)
{
    if (record->kind == RECORD_EVENT_TOTAL) {
        struct collector *owner = collector_of(collection, record->total.event);
        if (owner && owner->type->take_total)
            owner->type->take_total(owner, record);
        return;
    }
    if (record->kind == RECORD_SAMPLE || record->kind == RECORD_SYSTEM_TICK) {
        struct collector *owner = collector_of(collection, record->sample->event);
        if (owner && owner->type->take_sample)
            owner->type->take_sample(owner, thread, record);
    }
    vector_each (observer, &collection->observers) {
        if ((*observer)->type->observe)
            (*observer)->type->observe(*observer, thread, record);
    }
}

void collection_settle(struct collection *collection, struct live_thread *thread, uint64_t time_ns,
                       bool closes_row)
{
    vector_each (collector, &collection->collectors) {
        if ((*collector)->type->settle)
            (*collector)->type->settle(*collector, thread, time_ns, closes_row);
    }
}

void collection_finish(struct collection *collection, uint64_t time_ns)
{
    vector_each (collector, &collection->collectors) {
        if ((*collector)->type->finish)
            (*collector)->type->finish(*collector, time_ns);
    }
}
