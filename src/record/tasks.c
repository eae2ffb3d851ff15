#include "record/tasks.h"

#include "target/procfs.h"

#include <sys/param.h>

#define COMMAND_LINE_PATIENCE (50 * MILLISECOND)
/* By this age a server's child has said what it is. */
#define TITLE_AGE (100 * MILLISECOND)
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

static void await_command_line(struct tasks *tasks, struct live_process *process, uint64_t until_ns)
{
    tasks->command_lines_due += (until_ns != 0) - (process->command_line_due_ns != 0);
    process->command_line_due_ns = until_ns;
}

static struct live_process *add_process(struct tasks *tasks, uint32_t pid, uint64_t start_ns,
                                        const struct live_process *parent)
{
    struct live_process *process = allocate(1, sizeof *process);

    *process = (struct live_process){.pid = pid, .start_ns = start_ns, .facts.pid = pid};
    process->is_paused = parent ? parent->is_paused : tasks->starts_paused;
    process->facts.name = parent ? parent->facts.name : 0;
    process->facts.command = parent ? parent->facts.command : 0;
    process->row = output_new_task_row(tasks->output, TABLE_PROCESSES, &process->facts);
    process->space =
        (struct address_space){.pid = pid, .process_row = process->row, .start_ns = start_ns};
    tasks->processes_seen++;
    map_put(&tasks->process_by_pid, pid, vector_push(&tasks->processes, process) + 1);
    if (!parent)
        return process;
    process->may_take_title = true;
    if (parent->command_line_due_ns)
        await_command_line(tasks, process, parent->command_line_due_ns);
    address_space_inherit(tasks->modules, &process->space, &parent->space);
    return process;
}

static struct live_thread *add_thread(struct tasks *tasks, struct live_process *process,
                                      uint32_t tid, uint64_t start_ns, uint32_t name)
{
    struct live_thread *thread = allocate(1, sizeof *thread);

    *thread = (struct live_thread){
        .tid = tid, .process = process, .start_ns = start_ns, .row_start_ns = start_ns};
    thread->facts = (struct thread){.process = process->row,
                                    .tid = tid,
                                    .name = name,
                                    .start_us = output_time_us(tasks->output, start_ns)};
    thread->row = output_new_task_row(tasks->output, TABLE_THREADS, &thread->facts);
    if (!tasks->threads_seen++)
        tasks->first_threads_row = thread->row;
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
    process = add_process(tasks, record->pid, is_new ? record->time_ns : 0, NULL);
    process->space.is_doubtful = !is_new;
    process->facts.name = is_new ? 0 : live_name(tasks, record->pid);
    save_process(tasks, process);
    await_command_line(tasks, process,
                       MAX(record->time_ns, tasks->output->origin_ns) + COMMAND_LINE_PATIENCE);
    return process;
}

struct live_thread *tasks_thread(struct tasks *tasks, const struct record *record)
{
    struct live_thread *thread = tasks_find(tasks, record->tid);
    /* A process that has ended cannot exec, so this is another with the same ID. */
    bool is_new = thread && !thread->process->running_count && record->kind == RECORD_EXEC;

    if (thread && thread->process->pid == record->pid && !is_new)
        return thread;
    return add_thread(tasks, process_of(tasks, record), record->tid,
                      MAX(record->time_ns, tasks->output->origin_ns),
                      record->kind == RECORD_EXEC ? 0 : live_name(tasks, record->tid));
}

uint32_t tasks_row_for_whole_run(const struct tasks *tasks)
{
    return tasks->output->last_row[TABLE_PROCESSES] == 1 ? tasks->first_threads_row : 0;
}

struct live_thread *tasks_birth(struct tasks *tasks, const struct record *record)
{
    const struct live_thread *creator = tasks_find(tasks, record->parent.tid);
    const struct live_process *parent = find_process(tasks, record->parent.pid);
    uint32_t name = creator ? creator->facts.name : live_name(tasks, record->tid);
    struct live_process *process = parent && record->pid != parent->pid
                                       ? add_process(tasks, record->pid, record->time_ns, parent)
                                       : process_of(tasks, record);

    return add_thread(tasks, process, record->tid, record->time_ns, name);
}

static void continue_thread_row(struct tasks *tasks, struct live_thread *thread, uint64_t time_ns)
{
    bool is_first_thread = thread->row == tasks->first_threads_row;

    thread->facts.end_us = output_time_us(tasks->output, time_ns);
    save_thread(tasks, thread);
    thread->facts = (struct thread){.process = thread->process->row,
                                    .tid = thread->tid,
                                    .continues = thread->row,
                                    .start_us = thread->facts.end_us};
    thread->row = output_new_task_row(tasks->output, TABLE_THREADS, &thread->facts);
    thread->row_start_ns = time_ns;
    thread->row_has_cost = false;
    if (is_first_thread)
        tasks->first_threads_row = thread->row;
}

static void continue_process_row(struct tasks *tasks, struct live_process *process)
{
    process->facts = (struct process){.pid = process->pid, .continues = process->row};
    process->row = output_new_task_row(tasks->output, TABLE_PROCESSES, &process->facts);
    process->space.process_row = process->row;
    process->row_has_cost = false;
}

void tasks_exec(struct tasks *tasks, struct live_thread *thread, const struct record *record)
{
    struct live_process *process = thread->process;
    struct profile *profile = &tasks->output->profile;
    const char *command_line = tasks->keeps_arguments ? record->task.command_line : NULL;

    if (thread->end_ns) { /* the thread that called exec has taken over its leader's ID */
        thread->end_ns = 0;
        thread->account.counted_until_ns = record->time_ns;
        process->running_count++;
    }
    if (process->row_has_cost) {
        continue_process_row(tasks, process);
        continue_thread_row(tasks, thread, record->time_ns);
    }
    address_space_clear(tasks->modules, &process->space);
    thread->facts.name = process->facts.name = profile_string(profile, record->task.name);
    process->facts.command = profile_string(profile, command_line);
    process->may_take_title = false;
    save_thread(tasks, thread);
    save_process(tasks, process);
    await_command_line(tasks, process, command_line ? 0 : record->time_ns + COMMAND_LINE_PATIENCE);
}

void tasks_rename(struct tasks *tasks, struct live_thread *thread, uint32_t name, uint64_t time_ns)
{
    if (thread->row_has_cost && thread->facts.name && !thread->end_ns)
        continue_thread_row(tasks, thread, time_ns);
    thread->facts.name = name;
    save_thread(tasks, thread);
    if (!thread->process->facts.name) {
        thread->process->facts.name = name;
        save_process(tasks, thread->process);
    }
}

void tasks_end_thread(struct tasks *tasks, struct live_thread *thread, uint64_t time_ns)
{
    thread->end_ns = time_ns > thread->start_ns ? time_ns : thread->start_ns + 1;
    thread->process->running_count--;
    thread->facts.end_us = output_time_us(tasks->output, thread->end_ns);
    save_thread(tasks, thread);
}

static void free_thread(struct live_thread *thread)
{
    thread->process->thread_count--;
    vector_deinit(&thread->path);
    vector_deinit(&thread->account.polled.closed);
    vector_deinit(&thread->outer_frames.held);
    vector_deinit(&thread->outer_frames.held_locations);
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
           (process->start_ns ||
            (tasks->modules->is_live && !process_cpu_time((pid_t)process->pid)));
}

void tasks_remove_ended(struct tasks *tasks)
{
    size_t kept = 0;

    map_deinit(&tasks->thread_by_tid);
    vector_each (thread, &tasks->threads) {
        if ((*thread)->end_ns) {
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

void tasks_read_command_lines(struct tasks *tasks, uint64_t time_ns)
{
    AUTO_VECTOR char_vector text = {0};
    bool may_read = tasks->modules->is_live && tasks->keeps_arguments;

    for (size_t i = tasks->processes.count; i-- > 0 && tasks->command_lines_due;) {
        struct live_process *process = tasks->processes.items[i];
        if (!process->command_line_due_ns)
            continue;
        bool was_read =
            may_read && process->running_count && read_command_line(tasks, process, &text);
        if (was_read) {
            process->facts.command = profile_string(&tasks->output->profile, text.items);
            save_process(tasks, process);
        }
        if (was_read || !may_read || !process->running_count ||
            time_ns > process->command_line_due_ns)
            await_command_line(tasks, process, 0);
    }
}

/* A title replaces the first argument, as in "postgres: checkpointer". It is stored unquoted, so
 * that all but its first word count as arguments, which exports leave out. */
static void read_title(struct tasks *tasks, struct live_process *process)
{
    struct profile *profile = &tasks->output->profile;
    AUTO_VECTOR char_vector title = {0};
    AUTO_VECTOR char_vector command = {0};

    if (!read_command_line(tasks, process, &command) ||
        strcmp(command.items, profile_text(profile, process->facts.command)) == 0 ||
        !procfs_read((pid_t)process->pid, "cmdline", &title) || !title.count)
        return;
    size_t length = strlen(title.items);
    while (length && title.items[length - 1] == ' ')
        length--;
    if (!memchr(title.items, ' ', length))
        return;
    process->facts.command = intern_bytes(&profile->strings, title.items, length);
    save_process(tasks, process);
}

void tasks_read_titles(struct tasks *tasks, uint64_t time_ns)
{
    if (!tasks->modules->is_live || !tasks->keeps_arguments)
        return;
    vector_each (item, &tasks->processes) {
        struct live_process *process = *item;
        if (process->may_take_title && process->running_count &&
            time_ns > process->start_ns + TITLE_AGE) {
            process->may_take_title = false;
            read_title(tasks, process);
        }
    }
}
