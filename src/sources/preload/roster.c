#include "sources/preload/roster.h"

#include "base/clock.h"
#include "base/order.h"

/* A program that was started less long ago may yet load the library. */
#define LONGEST_START_NS (500 * MILLISECOND)

struct roster_process *roster_find(const struct roster *roster, uint32_t pid)
{
    uint32_t found = map_get(&roster->by_pid, pid);

    return found ? roster->processes.items[found - 1] : NULL;
}

void roster_list_unsampled(struct roster *roster, uint32_t pid, const char *name,
                           enum skip_cause cause)
{
    engine_list_unsampled(roster->engine, pid, name, skip_reason(cause));
}

static void free_process(struct roster_process *process)
{
    map_deinit(&process->threads);
    vector_deinit(&process->strays);
    free(process);
}

/* A process is listed only now, since the library could still have turned up in it. */
void roster_remove(struct roster *roster, struct roster_process *process)
{
    uint32_t index = map_get(&roster->by_pid, process->pid) - 1;
    struct roster_process *last = roster->processes.items[--roster->processes.count];

    if (process->state == PROCESS_STARTING || process->state == PROCESS_UNSAMPLED)
        roster_list_unsampled(roster, process->pid, process->name,
                              process->cause ? process->cause : SKIP_NOT_STARTED);
    roster->processes.items[index] = last;
    map_put(&roster->by_pid, last->pid, index + 1);
    map_remove(&roster->by_pid, process->pid);
    free_process(process);
}

void roster_finish(struct roster *roster, uint64_t time_ns)
{
    while (roster->processes.count) {
        struct roster_process *process = roster->processes.items[0];
        if (process->state == PROCESS_STARTING && !process->cause &&
            saturating_sub(time_ns, process->exec_time_ns) < LONGEST_START_NS)
            process->state = PROCESS_ENDED;
        roster_remove(roster, process);
    }
}

void roster_deinit(struct roster *roster)
{
    vector_each (process, &roster->processes)
        free_process(*process);
    vector_deinit(&roster->processes);
    map_deinit(&roster->by_pid);
    python_decoder_deinit(&roster->python);
}

struct roster_process *roster_add(struct roster *roster, uint32_t pid, uint32_t parent_pid,
                                  uint64_t time_ns, const struct sink *sink)
{
    struct roster_process *former = roster_find(roster, pid);
    struct roster_process *process = allocate(1, sizeof *process);

    if (former && former->is_in_stream && former->state != PROCESS_ENDED)
        deliver(sink, &(struct record){
                          .kind = RECORD_PROCESS_EXIT, .pid = pid, .tid = pid, .time_ns = time_ns});
    if (former)
        roster_remove(roster, former);
    *process = (struct roster_process){.pid = pid, .parent_pid = parent_pid};
    map_put(&roster->by_pid, pid, vector_push(&roster->processes, process) + 1);
    return process;
}

void roster_deliver_exec(struct roster_process *process, const char *name, const char *command_line,
                         uint64_t time_ns, const struct sink *sink)
{
    const struct record model = {.pid = process->pid, .tid = process->pid, .time_ns = time_ns};
    struct record birth = model;
    struct record exec = model;

    birth.kind = RECORD_BIRTH;
    birth.parent.pid = birth.parent.tid = process->parent_pid;
    if (!process->is_in_stream && process->parent_pid)
        deliver(sink, &birth);
    exec.kind = RECORD_EXEC;
    exec.task.name = name;
    exec.task.command_line = command_line;
    exec.task.caller_tid = process->caller_tid;
    deliver(sink, &exec);

    process->is_in_stream = true;
    process->caller_tid = 0;
    process->strays.count = 0;
    map_deinit(&process->threads);
    roster_add_thread(process, process->pid);
}

static int compare_strays(const void *first, const void *second)
{
    return COMPARE(((const struct stray_thread *)first)->tid,
                   ((const struct stray_thread *)second)->tid);
}

struct stray_thread *roster_find_stray(const struct roster_process *process, uint32_t tid)
{
    if (!process->strays.count)
        return NULL;
    return bsearch(&(struct stray_thread){.tid = tid}, process->strays.items, process->strays.count,
                   sizeof *process->strays.items, compare_strays);
}

bool roster_has_in_stream(const struct roster_process *process, uint32_t tid)
{
    const struct stray_thread *stray = roster_find_stray(process, tid);

    return map_get(&process->threads, tid) || (stray && stray->is_in_stream);
}

bool roster_add_thread(struct roster_process *process, uint32_t tid)
{
    struct stray_thread *stray = roster_find_stray(process, tid);
    bool is_new = !stray || !stray->is_in_stream;

    map_put(&process->threads, tid, true);
    /* The next scan may find it again, as it ends. */
    if (stray)
        stray->is_in_stream = true;
    return is_new;
}
