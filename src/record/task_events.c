#include "record/task_events.h"

/* Charges what is pending for the thread to the row that it has now. */
static void close_row(struct collection *collection, struct live_thread *thread, uint64_t time_ns)
{
    accounting_close_row(collection->accounting, thread, time_ns);
    collection_settle(collection, thread, time_ns, true);
}

/* Most threads name themselves, and most children exec, as soon as they start. What little they
 * have done by then is not worth a row. */
static void close_row_unless_new(struct collection *collection, struct live_thread *thread,
                                 uint64_t time_ns)
{
    if (thread->row_has_cost || time_ns >= thread->row_start_ns + collection->accounting->period_ns)
        close_row(collection, thread, time_ns);
}

void task_events_end_thread(struct collection *collection, struct live_thread *thread,
                            uint64_t time_ns)
{
    if (thread->end_ns)
        return;
    tasks_end_thread(collection->tasks, thread, time_ns);
    collection_release_held(collection, thread, UINT64_MAX);
    close_row(collection, thread, thread->end_ns);
}

/* Gives one of those that it ended, if any. */
static struct live_thread *end_other_threads(struct collection *collection,
                                             const struct live_thread *thread, uint64_t time_ns)
{
    const struct live_process *process = thread->process;
    size_t own_count = thread->end_ns ? 0 : 1;
    struct live_thread *ended = NULL;

    for (size_t i = 0; process->running_count > own_count && i < collection->tasks->threads.count;
         i++) {
        struct live_thread *other = collection->tasks->threads.items[i];
        if (other->process == process && other != thread && !other->end_ns) {
            task_events_end_thread(collection, other, time_ns);
            ended = other;
        }
    }
    return ended;
}

static void take_exec(struct collection *collection, struct live_thread *thread,
                      const struct record *record)
{
    struct live_thread *survivor = end_other_threads(collection, thread, record->time_ns);
    /* Where the source does not say, the caller is the one thread that had not exited. */
    const struct live_thread *caller =
        record->task.caller_tid ? tasks_find(collection->tasks, record->task.caller_tid) : survivor;

    collection_release_held(collection, thread, UINT64_MAX);
    close_row_unless_new(collection, thread, record->time_ns);
    thread->outer_frames.whole_count = 0;
    /* The thread that calls exec takes over its leader's ID, and keeps its own clocks. */
    if (caller && caller->process == thread->process)
        thread->account.last_reading = caller->account.last_reading;
    tasks_exec(collection->tasks, thread, record);
}

static void take_name(struct collection *collection, struct live_thread *thread,
                      const struct record *record)
{
    uint32_t name = profile_string(&collection->output->profile, record->task.name);

    if (name == thread->facts.name && thread->process->facts.name)
        return;
    close_row_unless_new(collection, thread, record->time_ns);
    tasks_rename(collection->tasks, thread, name, record->time_ns);
}

static void take_pause(struct collection *collection, struct live_process *process,
                       const struct record *record)
{
    if (process->is_paused == (record->kind == RECORD_PAUSE))
        return;
    vector_each (thread, &collection->tasks->threads) {
        if ((*thread)->process == process)
            close_row(collection, *thread, record->time_ns);
    }
    process->is_paused = record->kind == RECORD_PAUSE;
    collection->was_ever_paused = true;
}

static void apply_to_task(struct collection *collection, struct live_thread *thread,
                          const struct record *record)
{
    struct address_space *space = &thread->process->space;

    switch (record->kind) {
    case RECORD_MAPPING:
        address_space_map(collection->tasks->modules, space, record);
        break;
    case RECORD_UNMAPPING:
        address_space_unmap(space, record);
        break;
    case RECORD_MAPPINGS_CLEARED:
        address_space_forget_mappings(space);
        break;
    case RECORD_EXEC:
        take_exec(collection, thread, record);
        break;
    case RECORD_NAME:
        take_name(collection, thread, record);
        break;
    case RECORD_PROCESS_EXIT:
        end_other_threads(collection, thread, record->time_ns);
        task_events_end_thread(collection, thread, record->time_ns);
        break;
    case RECORD_EXIT:
        task_events_end_thread(collection, thread,
                               record->last_alive_ns ? record->last_alive_ns : record->time_ns);
        break;
    case RECORD_PAUSE:
    case RECORD_RESUME:
        take_pause(collection, thread->process, record);
        break;
    default:
        break;
    }
}

/* NULL if it is known already. */
static struct live_thread *take_birth(struct collection *collection, const struct record *record)
{
    struct live_thread *same_tid = tasks_find(collection->tasks, record->tid);

    /* Attaching may meet a thread twice: in the list of threads, and being born. */
    if (same_tid && !same_tid->end_ns && same_tid->process->pid == record->pid &&
        !same_tid->process->start_ns)
        return NULL;
    if (same_tid)
        task_events_end_thread(collection, same_tid, record->time_ns);
    return tasks_birth(collection->tasks, record);
}

/* NULL if the record is to be ignored. */
static struct live_thread *thread_of(struct collection *collection, const struct record *record)
{
    bool is_idle_or_reaped =
        record->pid == 0 || record->pid == UINT32_MAX || record->tid == UINT32_MAX;

    /* Another tool's totals include them. */
    if (is_idle_or_reaped && collection->tasks->modules->is_live)
        return NULL;
    switch (record->kind) {
    case RECORD_BIRTH:
        return take_birth(collection, record);
    /* /proc goes on showing a thread for a while after its exit. */
    case RECORD_EXIT:
    case RECORD_ABSENCE:
    case RECORD_THREAD_TIMES:
    case RECORD_WAIT:
    case RECORD_WAIT_GOES_ON:
    case RECORD_LOCK_HOLDER:
    case RECORD_WAIT_ENDED: {
        struct live_thread *thread = tasks_find(collection->tasks, record->tid);
        return thread && !thread->end_ns ? thread : NULL;
    }
    default:
        return tasks_thread(collection->tasks, record);
    }
}

void task_events_take(struct collection *collection, const struct record *record)
{
    struct live_thread *thread = thread_of(collection, record);

    if (!thread)
        return;
    apply_to_task(collection, thread, record);
    accounting_take(collection->accounting, thread, record);
    collection_take(collection, thread, record);
}
