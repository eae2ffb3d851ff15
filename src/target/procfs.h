/* What the kernel tells of a running process. Any of these may fail because it has just ended. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <stdbool.h>
#include <sys/types.h>

struct maps_line {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    uint64_t inode;
    bool is_readable;
    bool is_executable;
    const char *path;
};

/* Fails if /proc knows processes by other IDs than this one does. */
bool procfs_check(struct error *error);

/* Replaces `contents` with /proc/PID/NAME. */
bool procfs_read(pid_t pid, const char *name, char_vector *contents);

/* The same for the maps of a process, through `tid` or else its leader: either may have ended. */
bool procfs_read_maps(pid_t pid, pid_t tid, char_vector *contents);

/* Parses the line of a maps file at `*text`, which it cuts up, and moves past it. False at the end.
 */
bool procfs_next_mapping(char **text, struct maps_line *line);

/* Both replace `text`. The command line is quoted as for a shell. */
bool procfs_command_line(pid_t pid, char_vector *text);
bool procfs_name(pid_t tid, char_vector *text);
/* Arguments that each end with a zero byte, as one quoted line. */
void join_arguments(const char *arguments, size_t size, char_vector *text);

/* The last number on a line of /proc/PID/status, or -1. */
long procfs_status_number(pid_t pid, const char *label);
bool procfs_ignores_signal(pid_t pid, int signal);
/* Appends the process's thread IDs. */
bool procfs_threads(pid_t pid, id_vector *tids);

struct cpu_times {
    uint64_t user_ns;
    uint64_t system_ns;
};

/* What a live process and the children that it has waited for have used; zeroes if it is gone. */
struct cpu_times process_tree_times(pid_t pid);

/* How often a sleeping thread has gone to sleep; zero if it is running or gone. */
uint32_t procfs_sleep_count(pid_t tid);

/* Whether the thread is there, and neither on a CPU nor waiting for one. */
bool thread_is_asleep(pid_t pid, pid_t tid);

/* Whether any process or thread has the ID, and whether a thread of that process has. */
bool task_exists(pid_t id);
bool thread_exists(pid_t pid, pid_t tid);
/* True too while it only waits for its parent to notice. */
bool process_has_ended(pid_t pid);
/* Zero if the process is gone. */
pid_t procfs_parent(pid_t pid);
/* Appends the IDs of all processes. */
void procfs_processes(id_vector *pids);
/* The ID that was last given to a new thread or process; zero if that is not known. */
uint32_t procfs_newest_id(void);

/* When a process began, in nanoseconds since 1970, rounded up to a tick. */
uint64_t process_start_time(pid_t pid);
/* Nanoseconds of CPU time that a process has used; zero if it is gone. */
uint64_t process_cpu_time(pid_t pid);

/* Copies memory up to the first unreadable page, and returns how much that was. */
size_t process_read(pid_t tid, uint64_t address, void *buffer, size_t size);
