/* The recorded processes and threads as the stream has shown them so far, with their address
 * spaces. */
#pragma once

#include "record/address_space.h"
#include "record/thread_state.h"

struct live_process {
    uint32_t pid;
    uint32_t row;
    struct process facts;
    uint64_t start; /* zero if it was there before the recording */
    struct address_space space;
    size_t thread_count; /* including those that have ended but are not yet removed */
    size_t running_count;
    bool row_is_used;
    bool is_paused;
    uint64_t command_line_due; /* until when to keep trying to read it; zero once it is known */
    struct process_account account;
};

struct live_thread {
    uint32_t tid;
    uint32_t row;
    struct thread facts;
    struct live_process *process;
    uint64_t start;
    uint64_t end; /* zero while it lives */
    struct thread_account account;
    struct thread_stacks stacks;
    struct thread_waits waits;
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
};

void tasks_deinit(struct tasks *tasks);

/* NULL if the stream has not shown the thread. It may have ended a moment ago. */
struct live_thread *tasks_find(const struct tasks *tasks, uint32_t tid);
/* The thread of a record, which is added if it was there before the recording. */
struct live_thread *tasks_thread(struct tasks *tasks, const struct record *record);

struct live_thread *tasks_birth(struct tasks *tasks, const struct record *record);
/* The caller has ended the process's other threads. */
void tasks_exec(struct tasks *tasks, struct live_thread *thread, const struct record *record);
void tasks_rename(struct tasks *tasks, struct live_thread *thread, const char *name);
void tasks_end_thread(struct tasks *tasks, struct live_thread *thread, uint64_t time);
/* Frees the threads that have ended, and the processes that have none left. */
void tasks_remove_ended(struct tasks *tasks);

/* A new program's arguments appear a moment after its exec is reported. */
void tasks_read_command_lines(struct tasks *tasks, uint64_t time);
