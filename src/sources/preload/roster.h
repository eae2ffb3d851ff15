/* The processes and threads of a recording, as far as the library has told of them. It keeps the
 * stream truthful about who is who: a process is born before it runs a program, and ends before its
 * ID is used again. It also lists the programs that go unsampled, and why. */
#pragma once

#include "base/map.h"
#include "channel/channel.h"
#include "channel/loadable.h"
#include "sources/engine.h"
#include "sources/python_decoder.h"

enum process_state {
    PROCESS_GLIMPSED,  /* /proc has shown it once, and the library may yet speak for it */
    PROCESS_STARTING,  /* it is in an exec, which will leave it unsampled if there is a cause */
    PROCESS_SAMPLED,   /* the library is in it */
    PROCESS_UNSAMPLED, /* the library is not, or has retired */
    PROCESS_ENDED,     /* but it may still be in /proc */
};

/* A thread that /proc shows and the library has not spoken for. */
struct stray_thread {
    uint32_t tid;
    bool is_in_stream;
    uint64_t first_seen_ns;
    uint64_t missed_ns;     /* CPU time since it entered the stream */
    uint64_t cpu_time_ns;   /* at the last scan */
    long sleeps;            /* how often it had slept, when `busy_since_ns` was read */
    uint64_t busy_since_ns; /* on its own clock */
};

struct roster_process {
    uint32_t pid;
    uint32_t parent_pid;
    enum process_state state;
    bool is_in_stream;
    bool is_only_from_proc; /* the library has not spoken for it, but still may */
    bool was_heard;         /* from, since the last scan for a silent exec */
    uint64_t cpu_time_ns;   /* when it was first found silent; zero if it has been heard since */
    bool was_missing;       /* from /proc, at the last scan */
    uint64_t exec_time_ns;  /* of an exec, while it is starting */
    uint32_t caller_tid;    /* likewise */
    enum skip_cause cause;  /* why it is not sampled */
    char name[64];          /* of the program that is not */
    struct map threads;     /* by tid: those that the library has spoken for */
    VECTOR(struct stray_thread) strays; /* in order of tid */
};

/* All zeroes is empty. */
struct roster {
    VECTOR(struct roster_process *) processes;
    struct map by_pid;     /* to an index plus one */
    struct engine *engine; /* whose list of unsampled programs is filled */
    struct python_decoder python;
};

void roster_deinit(struct roster *roster);

/* NULL if there is none. */
struct roster_process *roster_find(const struct roster *roster, uint32_t pid);
/* A process that is not in the stream yet. Any earlier holder of the ID is ended. */
struct roster_process *roster_add(struct roster *roster, uint32_t pid, uint32_t parent_pid,
                                  uint64_t time_ns, const struct sink *sink);
/* For a process that has gone. The last in the list takes its place. */
void roster_remove(struct roster *roster, struct roster_process *process);

/* Removes them all. */
void roster_finish(struct roster *roster, uint64_t time_ns);

/* Delivers the exec of a program, and before it the process's birth if that is due. */
void roster_deliver_exec(struct roster_process *process, const char *name, const char *command_line,
                         uint64_t time_ns, const struct sink *sink);

/* Notes that the library has spoken for a thread. False if the stream has the thread already. */
bool roster_add_thread(struct roster_process *process, uint32_t tid);
bool roster_has_in_stream(const struct roster_process *process, uint32_t tid);
/* NULL if there is none. */
struct stray_thread *roster_find_stray(const struct roster_process *process, uint32_t tid);

void roster_list_unsampled(struct roster *roster, uint32_t pid, const char *name,
                           enum skip_cause cause);
