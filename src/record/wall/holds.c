#include "record/wall/holds.h"

#include <sys/param.h>

/* A thread keeps the GIL for 5 ms at a time when others want it, so it very likely had it for this
 * long before and after a poll. */
#define GIL_MARGIN (250 * MICROSECOND)
#define MOST_CHILDREN 64

static void enter(struct collection *collection, struct thread_holds *holds)
{
    struct output *output = collection->output;
    struct hold row = holds->row;

    row.begin_us = output_time_us(output, holds->begin_ns);
    row.length_us = (uint32_t)(output_time_us(output, holds->end_ns) - row.begin_us);
    if (row.holder && (row.length_us || row.spacing_us))
        output_new_task_row(output, TABLE_HOLDS, &row);
    holds->begin_ns = holds->end_ns;
    holds->row.spacing_us = 0;
}

static void end_hold(struct collection *collection, struct thread_holds *holds)
{
    enter(collection, holds);
    holds->row.holder = holds->holder_tid = 0;
    holds->is_join = false;
}

static void find_holders_row(const struct collection *collection, struct thread_holds *holds)
{
    const struct live_thread *holder = tasks_find(collection->tasks, holds->holder_tid);

    holds->row.holder = holder && holder->row != holds->row.waiter ? holder->row : 0;
}

static void set_holder(const struct collection *collection, struct thread_holds *holds,
                       uint32_t tid, uint64_t time_ns)
{
    holds->holder_tid = tid;
    find_holders_row(collection, holds);
    holds->row.spacing_us = (uint32_t)(holds->spacing_ns / MICROSECOND);
    holds->begin_ns = holds->end_ns = time_ns;
}

static void forget_ended_children(const struct collection *collection, id_vector *children)
{
    size_t kept = 0;

    vector_each (child, children) {
        const struct live_thread *leader = tasks_find(collection->tasks, *child);
        if (leader && leader->process->running_count)
            children->items[kept++] = *child;
    }
    children->count = kept;
}

void holds_note_child(const struct collection *collection, struct thread_holds *parents,
                      uint32_t pid)
{
    forget_ended_children(collection, &parents->children);
    if (parents->children.count < MOST_CHILDREN)
        vector_push(&parents->children, pid);
    /* A child may be heard of only after its parent has begun to wait. */
    if (parents->is_join && !parents->holder_tid && parents->children.count == 1)
        parents->holder_tid = pid;
}

/* A wait for any of several children is for none of them in particular. */
static uint32_t only_child(const struct collection *collection, struct thread_holds *holds)
{
    forget_ended_children(collection, &holds->children);
    return holds->children.count == 1 ? holds->children.items[0] : 0;
}

void holds_begin(struct collection *collection, const struct live_thread *thread,
                 struct thread_holds *holds, const struct record *record, uint32_t node)
{
    const struct sample_record *sample = record->sample;
    uint32_t tid = sample->wait.awaited_tid;

    if (!sample->stack.size || thread->process->is_paused)
        return;
    holds->row = (struct hold){.waiter = thread->row, .stack = node};
    holds->spacing_ns = sample->weight + sample->wait.delay_ns;
    holds->is_join = sample->wait.kind == WAIT_JOIN;
    holds->lock_has_sleepers = sample->wait.lock_has_sleepers;
    set_holder(collection, holds, !tid && holds->is_join ? only_child(collection, holds) : tid,
               record->time_ns);
    if (sample->wait.kind != WAIT_JOIN && sample->wait.kind != WAIT_LOCK) {
        holds->begin_ns -= MIN(GIL_MARGIN, holds->begin_ns);
        holds->end_ns += GIL_MARGIN;
    }
}

/* Releasing a mutex that is marked as having sleepers wakes one. So if they have all slept on, the
 * same holder has had the mutex all along. */
static void take_reading(struct collection *collection, struct thread_holds *holds,
                         const struct record *record)
{
    const struct lock_holder *holder = &record->holder;

    if (holder->tid != holds->holder_tid || holder->was_handed_over || !holder->has_sleepers ||
        !holds->lock_has_sleepers) {
        enter(collection, holds);
        set_holder(collection, holds, holder->tid, holder->since_ns);
    }
    holds->end_ns = record->time_ns;
    holds->lock_has_sleepers = holder->has_sleepers;
}

void holds_observe(struct collection *collection, struct thread_holds *holds,
                   const struct record *record)
{
    /* The preloaded library tells of a thread only once that runs, which may be after the join
     * began. */
    if (holds->is_join && !holds->row.holder && holds->holder_tid)
        find_holders_row(collection, holds);
    switch (record->kind) {
    case RECORD_LOCK_HOLDER:
        if (holds->row.waiter)
            take_reading(collection, holds, record);
        break;
    case RECORD_WAIT:
    case RECORD_WAIT_ENDED:
    case RECORD_SWITCH_IN:
    case RECORD_SAMPLE:
    case RECORD_EXEC:
        if (holds->is_join)
            holds->end_ns = MAX(holds->end_ns, record->time_ns);
        /* The waiter may wake while its mutex is being read. */
        if (holds->is_join || record->kind == RECORD_WAIT)
            end_hold(collection, holds);
        if (record->kind == RECORD_WAIT)
            holds->row.waiter = 0;
        break;
    default:
        break;
    }
}

void holds_settle(struct collection *collection, const struct live_thread *thread,
                  struct thread_holds *holds, uint64_t time_ns)
{
    if (holds->is_join)
        holds->end_ns = MAX(holds->end_ns, time_ns);
    enter(collection, holds);
    if (thread->end_ns)
        end_hold(collection, holds);
}
