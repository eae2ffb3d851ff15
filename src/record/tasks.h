/* The recorded processes and threads as the stream has shown them so far, and their rows in the
 * profile. A task gets a new row, which continues its last, when it has cost and then execs or
 * changes its name. */
#pragma once

#include "record/address_space.h"
#include "record/thread_state.h"

struct live_process {
    uint32_t pid;
    uint32_t row;
    struct process facts;
    bool row_has_cost;
    uint64_t start_ns; /* zero if it was there before the recording */
    struct address_space space;
    size_t thread_count; /* including those that have ended but are not yet removed */
    size_t running_count;
    bool is_paused;
    uint64_t command_line_due_ns; /* until when to keep trying to read it; zero once it is known */
    bool may_take_title; /* it has its parent's command line, which has not been read again yet */
    struct process_account account;
};

struct live_thread {
    uint32_t tid;
    uint32_t row;
    struct thread facts;
    bool row_has_cost;
    struct live_process *process;
    uint64_t start_ns;
    uint64_t row_start_ns;
    uint64_t end_ns; /* zero while it lives */
    struct thread_account account;
    stack_path path;
    struct thread_outer_frames outer_frames;
    VECTOR(void *) collector_states;
};

struct tasks {
    struct output *output;
    struct modules *modules;
    bool keeps_arguments;
    bool starts_paused;
    VECTOR(struct live_process *) processes;
    VECTOR(struct live_thread *) threads;
    struct map process_by_pid;
    struct map thread_by_tid;
    size_t command_lines_due;
    size_t processes_seen;
    size_t threads_seen;
    uint32_t first_threads_row; /* the latest */
};

void tasks_deinit(struct tasks *tasks);

/* NULL if the stream has not shown the thread. It may have ended a moment ago. */
struct live_thread *tasks_find(const struct tasks *tasks, uint32_t tid);
/* The thread of a record, which is added if it was there before the recording. */
struct live_thread *tasks_thread(struct tasks *tasks, const struct record *record);

static inline void tasks_use_row(struct live_thread *thread)
{
    thread->row_has_cost = true;
    thread->process->row_has_cost = true;
}

/* The thread row for cost that is known only for the run as a whole. It is none if there were
 * several programs, since no one of them is known to have caused it. */
uint32_t tasks_row_for_whole_run(const struct tasks *tasks);

struct live_thread *tasks_birth(struct tasks *tasks, const struct record *record);
/* The caller has ended the process's other threads. */
void tasks_exec(struct tasks *tasks, struct live_thread *thread, const struct record *record);
/* `name` is a string of the profile. */
void tasks_rename(struct tasks *tasks, struct live_thread *thread, uint32_t name, uint64_t time_ns);
void tasks_end_thread(struct tasks *tasks, struct live_thread *thread, uint64_t time_ns);
/* Frees the threads that have ended, and the processes that have none left. */
void tasks_remove_ended(struct tasks *tasks);

/* A new program's arguments appear a moment after its exec is reported. */
void tasks_read_command_lines(struct tasks *tasks, uint64_t time_ns);
/* The children of a server run its program, and differ only in the titles that they give
 * themselves. Each is read once. */
void tasks_read_titles(struct tasks *tasks, uint64_t time_ns);
