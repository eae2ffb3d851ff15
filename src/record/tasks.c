#include "record/tasks.h"

#include "base/order.h"
#include "base/text.h"
#include "target/procfs.h"

#include <sys/param.h>

#define COMMAND_LINE_PATIENCE (50 * MILLISECOND)
#define LONGEST_KERNEL_NAME 15

static void save_process(struct tasks *tasks, const struct live_process *process)
{
    output_task_row(tasks->output, TABLE_PROCESSES, process->row, &process->facts);
}

static void save_thread(struct tasks *tasks, const struct live_thread *thread)
{
    output_task_row(tasks->output, TABLE_THREADS, thread->row, &thread->facts);
}

struct live_thread *tasks_find(const struct tasks *tasks, uint32_t tid)
{
    uint32_t found = map_get(&tasks->thread_by_tid, tid);

    return found ? tasks->threads.items[found - 1] : NULL;
}

static struct live_process *find_process(const struct tasks *tasks, uint32_t pid)
{
    uint32_t found = map_get(&tasks->process_by_pid, pid);

    return found ? tasks->processes.items[found - 1] : NULL;
}

static void await_command_line(struct tasks *tasks, struct live_process *process, uint64_t until)
{
    tasks->command_lines_due += (until != 0) - (process->command_line_due != 0);
    process->command_line_due = until;
}

static struct live_process *add_process(struct tasks *tasks, uint32_t pid, uint64_t start,
                                        const struct live_process *parent)
{
    struct live_process *process = allocate(1, sizeof *process);

    *process = (struct live_process){.pid = pid, .start = start, .facts.pid = pid};
    process->is_paused = parent ? parent->is_paused : tasks->starts_paused;
    process->facts.name = parent ? parent->facts.name : 0;
    process->facts.command = parent ? parent->facts.command : 0;
    process->row = output_new_task_row(tasks->output, TABLE_PROCESSES, &process->facts);
    process->space =
        (struct address_space){.pid = pid, .process_row = process->row, .start_ns = start};
    tasks->processes_seen++;
    map_put(&tasks->process_by_pid, pid, vector_push(&tasks->processes, process) + 1);
    if (!parent)
        return process;
    if (parent->command_line_due)
        await_command_line(tasks, process, parent->command_line_due);
    address_space_inherit(tasks->modules, &process->space, &parent->space);
    return process;
}

static struct live_thread *add_thread(struct tasks *tasks, struct live_process *process,
                                      uint32_t tid, uint64_t start, uint32_t name)
{
    struct live_thread *thread = allocate(1, sizeof *thread);

    *thread = (struct live_thread){.tid = tid, .process = process, .start = start};
    thread->facts =
        (struct thread){process->row, tid, name, .start = output_time(tasks->output, start)};
    thread->row = output_new_task_row(tasks->output, TABLE_THREADS, &thread->facts);
    tasks->threads_seen++;
    map_put(&tasks->thread_by_tid, tid, vector_push(&tasks->threads, thread) + 1);
    process->thread_count++;
    process->running_count++;
    return thread;
}

static uint32_t live_name(struct tasks *tasks, uint32_t tid)
{
    AUTO_VECTOR char_vector name = {0};

    if (!tasks->modules->is_live || !procfs_name((pid_t)tid, &name))
        return 0;
    return profile_string(&tasks->output->profile, name.items);
}

static struct live_process *process_of(struct tasks *tasks, const struct record *record)
{
    struct live_process *process = find_process(tasks, record->pid);
    bool is_new = record->kind == RECORD_EXEC;

    if (process && (process->running_count || !is_new))
        return process;
    process = add_process(tasks, record->pid, is_new ? record->time : 0, NULL);
    process->space.is_doubtful = !is_new;
    process->facts.name = is_new ? 0 : live_name(tasks, record->pid);
    save_process(tasks, process);
    await_command_line(tasks, process,
                       MAX(record->time, tasks->output->origin) + COMMAND_LINE_PATIENCE);
    return process;
}

struct live_thread *tasks_thread(struct tasks *tasks, const struct record *record)
{
    struct live_thread *thread = tasks_find(tasks, record->tid);

    if (thread && thread->process->pid == record->pid)
        return thread;
    return add_thread(tasks, process_of(tasks, record), record->tid,
                      MAX(record->time, tasks->output->origin),
                      record->kind == RECORD_EXEC ? 0 : live_name(tasks, record->tid));
}

struct live_thread *tasks_birth(struct tasks *tasks, const struct record *record)
{
    const struct live_thread *creator = tasks_find(tasks, record->parent.tid);
    const struct live_process *parent = find_process(tasks, record->parent.pid);
    uint32_t name = creator ? creator->facts.name : live_name(tasks, record->tid);
    struct live_process *process = parent && record->pid != parent->pid
                                       ? add_process(tasks, record->pid, record->time, parent)
                                       : process_of(tasks, record);

    return add_thread(tasks, process, record->tid, record->time, name);
}

/* The program before the exec keeps its rows if it has cost of its own. */
static void continue_in_new_rows(struct tasks *tasks, struct live_thread *thread, uint64_t time)
{
    struct live_process *process = thread->process;

    thread->facts.end = output_time(tasks->output, time);
    save_thread(tasks, thread);
    process->facts = (struct process){.pid = process->pid, .continues = process->row};
    process->row = output_new_task_row(tasks->output, TABLE_PROCESSES, &process->facts);
    process->space.process_row = process->row;
    thread->facts = (struct thread){process->row, thread->tid, .continues = thread->row,
                                    .start = thread->facts.end};
    thread->row = output_new_task_row(tasks->output, TABLE_THREADS, &thread->facts);
    process->row_is_used = false;
}

void tasks_exec(struct tasks *tasks, struct live_thread *thread, const struct record *record)
{
    struct live_process *process = thread->process;
    struct profile *profile = &tasks->output->profile;
    const char *command_line = tasks->keeps_arguments ? record->task.command_line : NULL;

    if (thread->end) { /* the thread that called exec has taken over its leader's ID */
        thread->end = 0;
        process->running_count++;
    }
    if (process->row_is_used)
        continue_in_new_rows(tasks, thread, record->time);
    address_space_clear(tasks->modules, &process->space);
    thread->facts.name = process->facts.name = profile_string(profile, record->task.name);
    process->facts.command = profile_string(profile, command_line);
    save_thread(tasks, thread);
    save_process(tasks, process);
    await_command_line(tasks, process, command_line ? 0 : record->time + COMMAND_LINE_PATIENCE);
}

void tasks_rename(struct tasks *tasks, struct live_thread *thread, const char *name)
{
    uint32_t text = profile_string(&tasks->output->profile, name);

    if (thread->facts.name != text) {
        thread->facts.name = text;
        save_thread(tasks, thread);
    }
    if (!thread->process->facts.name) {
        thread->process->facts.name = text;
        save_process(tasks, thread->process);
    }
}

void tasks_end_thread(struct tasks *tasks, struct live_thread *thread, uint64_t time)
{
    thread->end = time > thread->start ? time : thread->start + 1;
    thread->process->running_count--;
    thread->facts.end = output_time(tasks->output, thread->end);
    save_thread(tasks, thread);
}

static void free_thread(struct live_thread *thread)
{
    thread->process->thread_count--;
    vector_deinit(&thread->stacks.path);
    vector_deinit(&thread->stacks.cut_samples);
    vector_deinit(&thread->stacks.cut_locations);
    vector_deinit(&thread->waits.seen);
    map_deinit(&thread->waits.stack_by_place);
    free(thread);
}

static void free_process(struct tasks *tasks, struct live_process *process)
{
    await_command_line(tasks, process, 0);
    address_space_clear(tasks->modules, &process->space);
    free(process);
}

/* Where only some of a process's threads have been seen, their end is not the process's. */
static bool has_ended(const struct tasks *tasks, const struct live_process *process)
{
    return !process->thread_count &&
           (process->start || (tasks->modules->is_live && !process_cpu_time((pid_t)process->pid)));
}

void tasks_remove_ended(struct tasks *tasks)
{
    size_t kept = 0;

    map_deinit(&tasks->thread_by_tid);
    vector_each (thread, &tasks->threads) {
        if ((*thread)->end) {
            free_thread(*thread);
        } else {
            map_put(&tasks->thread_by_tid, (*thread)->tid, kept + 1);
            tasks->threads.items[kept++] = *thread;
        }
    }
    tasks->threads.count = kept;

    kept = 0;
    map_deinit(&tasks->process_by_pid);
    vector_each (process, &tasks->processes) {
        if (has_ended(tasks, *process)) {
            free_process(tasks, *process);
        } else {
            map_put(&tasks->process_by_pid, (*process)->pid, kept + 1);
            tasks->processes.items[kept++] = *process;
        }
    }
    tasks->processes.count = kept;
}

void tasks_deinit(struct tasks *tasks)
{
    vector_each (thread, &tasks->threads)
        free_thread(*thread);
    vector_each (process, &tasks->processes)
        free_process(tasks, *process);
    vector_deinit(&tasks->threads);
    vector_deinit(&tasks->processes);
    map_deinit(&tasks->thread_by_tid);
    map_deinit(&tasks->process_by_pid);
}

/* By now the process may have gone on to another program. */
static bool read_command_line(struct tasks *tasks, const struct live_process *process,
                              char_vector *text)
{
    AUTO_VECTOR char_vector name = {0};
    const char *expected = profile_text(&tasks->output->profile, process->facts.name);

    return procfs_command_line((pid_t)process->pid, text) && text->count &&
           procfs_name((pid_t)process->pid, &name) &&
           (strncmp(name.items, expected, LONGEST_KERNEL_NAME) == 0 ||
            strstr(text->items, expected));
}

void tasks_read_command_lines(struct tasks *tasks, uint64_t time)
{
    AUTO_VECTOR char_vector text = {0};
    bool may_read = tasks->modules->is_live && tasks->keeps_arguments;

    for (size_t i = tasks->processes.count; i-- > 0 && tasks->command_lines_due;) {
        struct live_process *process = tasks->processes.items[i];
        if (!process->command_line_due)
            continue;
        bool was_read =
            may_read && process->running_count && read_command_line(tasks, process, &text);
        if (was_read) {
            process->facts.command = profile_string(&tasks->output->profile, text.items);
            save_process(tasks, process);
        }
        if (was_read || !may_read || !process->running_count || time > process->command_line_due)
            await_command_line(tasks, process, 0);
    }
}
