#include "record/system_time.h"

#include <sys/param.h>

/* The longest tick of any kernel. */
#define LONGEST_TICK_US 10000
/* Ticks come at least this often in system time, unless the thread runs in step with them. No tick
 * stands for more, and no more waits for one. */
#define MOST_FOR_ONE_TICK_US (4 * LONGEST_TICK_US)
/* After so many settlements with no system time, a tick says nothing about what comes later. */
#define MOST_SETTLEMENTS_FOR_TICKS 2

struct system_time_of_row {
    uint32_t thread_row;
    VECTOR(struct sample) ticks; /* their rows, but for the weight */
    uint64_t pending_us;
    uint64_t pending_time_ns; /* about when the last of that was spent */
    /* The most that can have been spent between the library's start and the last tick. It keeps the
     * exec and the loading of libraries from being charged to calls. */
    uint64_t allowance_us;
    unsigned idle_settlements;
    bool is_closed;
};

void system_time_deinit(struct system_time *system_time)
{
    vector_each (row, &system_time->rows)
        vector_deinit(&row->ticks);
    vector_deinit(&system_time->rows);
    map_deinit(&system_time->by_row);
}

static struct system_time_of_row *find_row(const struct system_time *system_time,
                                           uint32_t thread_row)
{
    uint32_t found = map_get(&system_time->by_row, thread_row);

    return found ? &system_time->rows.items[found - 1] : NULL;
}

void system_time_take_tick(struct system_time *system_time, struct live_thread *thread,
                           const struct record *record)
{
    struct collector *collector = system_time->collector;

    if (thread->process->is_paused || thread->end_ns)
        return;
    struct interned_stack stack = collect_stack(collector, thread, record);
    if (!find_row(system_time, thread->row))
        map_put(&system_time->by_row, thread->row,
                vector_push(&system_time->rows, {.thread_row = thread->row}) + 1);

    struct system_time_of_row *row = find_row(system_time, thread->row);
    vector_push(&row->ticks,
                {.time_us = output_time_us(collector->collection->output, record->time_ns),
                 .thread = thread->row,
                 .stack = stack.node,
                 .quality = stack.quality});
    row->allowance_us += record->sample->weight / MICROSECOND;
    row->is_closed = false;
}

bool system_time_take_gap(struct system_time *system_time, const struct gap *gap)
{
    struct system_time_of_row *row = find_row(system_time, gap->thread_row);

    if (row) {
        row->pending_us += gap->length_ns / MICROSECOND;
        row->pending_time_ns = gap->time_ns;
    }
    return row != NULL;
}

void system_time_close_row(struct system_time *system_time, uint32_t thread_row)
{
    struct system_time_of_row *row = find_row(system_time, thread_row);

    if (row)
        row->is_closed = true;
}

static void share_among_ticks(struct collector *collector, struct system_time_of_row *row)
{
    /* The last tick also stands for the time after it. */
    uint64_t allowance_us = row->allowance_us + (row->is_closed ? LONGEST_TICK_US / 2 : 0);
    uint64_t shared_us =
        MIN(MIN(row->pending_us, allowance_us), row->ticks.count * MOST_FOR_ONE_TICK_US);

    row->pending_us -= shared_us;
    row->allowance_us = MIN(saturating_sub(row->allowance_us, shared_us), MOST_FOR_ONE_TICK_US);
    for (size_t i = 0; i < row->ticks.count; i++) {
        struct sample tick = row->ticks.items[i];
        tick.weight = shared_us / (row->ticks.count - i);
        shared_us -= tick.weight;
        collect_row(collector, tick);
    }
}

static void settle_row(struct collector *collector, struct system_time_of_row *row)
{
    if (row->ticks.count &&
        (row->pending_us || ++row->idle_settlements > MOST_SETTLEMENTS_FOR_TICKS)) {
        share_among_ticks(collector, row);
        row->ticks.count = 0;
        row->idle_settlements = 0;
    }
    uint64_t bare_us = saturating_sub(row->pending_us, row->is_closed ? 0 : MOST_FOR_ONE_TICK_US);
    collect_unsampled(collector, row->thread_row, row->pending_time_ns, bare_us, MARKER_KERNEL);
    row->pending_us -= bare_us;
}

void system_time_settle(struct system_time *system_time)
{
    size_t kept = 0;

    vector_each (row, &system_time->rows) {
        settle_row(system_time->collector, row);
        if (row->is_closed) {
            map_remove(&system_time->by_row, row->thread_row);
            vector_deinit(&row->ticks);
        } else {
            system_time->rows.items[kept++] = *row;
            map_put(&system_time->by_row, row->thread_row, kept);
        }
    }
    system_time->rows.count = kept;
}
