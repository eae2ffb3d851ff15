#include "record/wall/wall_time.h"

static uint32_t init(struct collector *collector, const struct recorded_event *event)
{
    struct wall_time *wall = (struct wall_time *)collector;
    const struct collection *collection = collector->collection;

    wall->method =
        collection->accounting->sees.context_switches ? &sleeps_by_switches : &sleeps_by_polls;
    wall->sweep_spacing_ns = event->period * MICROSECOND;
    return profile_metric(&collection->output->profile, WALL_TIME_METRIC, TIME_UNIT, event->period);
}

static void deinit_thread_state(void *state)
{
    struct thread_waits *waits = state;

    vector_deinit(&waits->just_ended);
    vector_deinit(&waits->samples);
    vector_deinit(&waits->preemptions);
    map_deinit(&waits->node_by_site);
    vector_deinit(&waits->holds.children);
}

void wall_time_charge(struct wall_time *wall, struct live_thread *thread,
                      struct interned_stack stack, enum marker marker, uint64_t end_ns,
                      uint64_t length_ns)
{
    struct output *output = wall->collector.collection->output;
    uint64_t length_us = rounded_microseconds(length_ns);

    if (!length_us || thread->process->is_paused)
        return;
    if (!stack.node)
        stack.node = profile_marker_node(&output->profile, 0, MARKER_UNSAMPLED);
    tasks_use_row(thread);
    collect_row(&wall->collector,
                (struct sample){.time_us = output_time_us(output, end_ns),
                                .weight = length_us,
                                .thread = thread->row,
                                .stack = profile_marker_node(&output->profile, stack.node, marker),
                                .quality = stack.quality});
}

static void note_birth(struct collector *collector, const struct record *record)
{
    struct live_thread *creator = tasks_find(collector->collection->tasks, record->parent.tid);

    if (!creator || record->parent.pid == record->pid)
        return;
    struct thread_waits *waits = collector_thread_state(collector, creator);
    holds_note_child(collector->collection, &waits->holds, record->pid);
}

static void observe(struct collector *collector, struct live_thread *thread,
                    const struct record *record)
{
    struct wall_time *wall = (struct wall_time *)collector;
    struct thread_waits *waits = collector_thread_state(collector, thread);

    if (record->kind == RECORD_EXEC)
        map_deinit(&waits->node_by_site);
    if (record->kind == RECORD_WAIT) {
        wall->sweep_spacing_ns = record->sample->weight;
        wall->poll_delay_ns = record->sample->wait.delay_ns;
    }
    if (record->kind == RECORD_BIRTH)
        note_birth(collector, record);
    holds_observe(collector->collection, &waits->holds, record);
    wall->method->observe(wall, thread, waits, record);
}

/* Time on a CPU is wall-clock time too. */
static void observe_charge(struct collector *collector, struct live_thread *thread,
                           const struct charge *charge)
{
    struct sample row = charge->row;

    if (charge->collector->type != &cpu_time_collector)
        return;
    row.quality = QUALITY_NOT_A_SAMPLE;
    collect_row(collector, row);
    if (thread)
        preemptions_match((struct wall_time *)collector, thread,
                          collector_thread_state(collector, thread), charge);
}

static void settle(struct collector *collector, struct live_thread *thread, uint64_t time_ns,
                   bool closes_row)
{
    struct wall_time *wall = (struct wall_time *)collector;
    struct thread_waits *waits = collector_thread_state(collector, thread);

    wall->method->catch_up(wall, thread, waits, time_ns, closes_row);
    sleeps_settle(wall, thread, waits, closes_row);
    preemptions_settle(wall, thread, waits, closes_row);
    holds_settle(collector->collection, thread, &waits->holds, time_ns);
}

const struct collector_type wall_time_collector = {
    .size = sizeof(struct wall_time),
    .thread_state_size = sizeof(struct thread_waits),
    .init = init,
    .deinit_thread_state = deinit_thread_state,
    .observe = observe,
    .observe_charge = observe_charge,
    .settle = settle,
};
