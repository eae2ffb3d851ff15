#include "target/procfs.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

bool procfs_check(struct error *error)
{
    char own[16] = "";

    if (readlink("/proc/self", own, sizeof own - 1) < 0 || strtol(own, NULL, 10) == getpid())
        return true;
    return fail(error, "/proc shows another PID namespace; mount this one's there, "
                       "as unshare --mount-proc does");
}

bool procfs_read(pid_t pid, const char *name, char_vector *contents)
{
    char path[96];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return read_file(path, contents);
}

bool procfs_read_maps(pid_t pid, pid_t tid, char_vector *contents)
{
    return (procfs_read(tid, "maps", contents) && contents->count) ||
           (procfs_read(pid, "maps", contents) && contents->count);
}

static char *skip_field(char *text)
{
    text += strspn(text, " ");
    return text + strcspn(text, " ");
}

bool procfs_next_mapping(char **text, struct maps_line *line)
{
    while (*text) {
        char *at = strsep(text, "\n");
        line->start = strtoull(at, &at, 16);
        if (*at != '-')
            continue;
        line->end = strtoull(at + 1, &at, 16);
        if (strlen(at) < strlen(" r-xp") || line->end <= line->start)
            continue;
        line->is_readable = at[1] == 'r';
        line->is_executable = at[3] == 'x';
        line->file_offset = strtoull(skip_field(at), &at, 16);
        line->inode = strtoull(skip_field(at), &at, 10);
        line->path = at + strspn(at, " ");
        return true;
    }
    return false;
}

void join_arguments(const char *arguments, size_t size, char_vector *text)
{
    text->count = 0;
    text_append(text, "");
    /* A program that rewrites its title pads it with zeroes. */
    while (size && !arguments[size - 1])
        size--;
    for (size_t at = 0; at < size;) {
        size_t length = strnlen(arguments + at, size - at);
        AUTO_FREE char *word = format_text("%.*s", (int)length, arguments + at);
        text_append(text, at ? " " : "");
        text_append_quoted(text, word);
        at += length + 1;
    }
}

bool procfs_command_line(pid_t pid, char_vector *text)
{
    AUTO_VECTOR char_vector arguments = {0};

    if (!procfs_read(pid, "cmdline", &arguments))
        return false;
    join_arguments(arguments.items, arguments.count, text);
    return true;
}

bool procfs_name(pid_t tid, char_vector *text)
{
    if (!procfs_read(tid, "comm", text) || !text->count)
        return false;
    text->items[--text->count] = '\0';
    return true;
}

/* What follows a label, such as "\nSigIgn:", in the text of /proc/PID/status; or NULL. */
static char *read_status(pid_t pid, const char *label, char_vector *status)
{
    char *line = procfs_read(pid, "status", status) ? strstr(status->items, label) : NULL;

    return line ? line + strlen(label) : NULL;
}

long procfs_status_number(pid_t pid, const char *label)
{
    AUTO_VECTOR char_vector status = {0};
    AUTO_FREE char *line_start = format_text("\n%s:", label);
    char *values = read_status(pid, line_start, &status);
    const char *last = values ? strrchr(strsep(&values, "\n"), '\t') : NULL;

    return last ? strtol(last, NULL, 10) : -1;
}

bool procfs_ignores_signal(pid_t pid, int signal)
{
    AUTO_VECTOR char_vector status = {0};
    const char *mask = read_status(pid, "\nSigIgn:", &status);

    return mask && (strtoull(mask, NULL, 16) >> (signal - 1) & 1);
}

uint32_t procfs_sleep_count(pid_t tid)
{
    AUTO_VECTOR char_vector status = {0};
    const char *count = read_status(tid, "\nvoluntary_ctxt_switches:", &status);

    return count && !strstr(status.items, "\nState:\tR") ? strtoul(count, NULL, 10) : 0;
}

static bool list_numbers(const char *path, id_vector *numbers)
{
    AUTO_CLOSEDIR DIR *folder = opendir(path);

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        uint32_t number = strtoul(entry->d_name, NULL, 10);
        if (number)
            vector_push(numbers, number);
    }
    return folder != NULL;
}

bool procfs_threads(pid_t pid, id_vector *tids)
{
    AUTO_FREE char *path = format_text("/proc/%d/task", pid);

    return list_numbers(path, tids);
}

void procfs_processes(id_vector *pids)
{
    list_numbers("/proc", pids);
}

uint32_t procfs_newest_id(void)
{
    AUTO_VECTOR char_vector text = {0};
    const char *last_field = read_file("/proc/loadavg", &text) ? strrchr(text.items, ' ') : NULL;

    return last_field ? strtoul(last_field, NULL, 10) : 0;
}

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum stat_field {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_USER_TICKS = 14,
    STAT_SYSTEM_TICKS = 15,
    STAT_CHILDREN_USER_TICKS = 16,
    STAT_CHILDREN_SYSTEM_TICKS = 17,
    STAT_START_TICKS = 22,
    STAT_FIELD_LIMIT,
};

/* Leaves the fields as they are if the task is gone. The state is a letter. */
static void read_stat(pid_t pid, const char *name, uint64_t fields[STAT_FIELD_LIMIT])
{
    AUTO_VECTOR char_vector text = {0};
    /* The name before it may hold anything. */
    char *at = procfs_read(pid, name, &text) ? strrchr(text.items, ')') : NULL;

    if (!at)
        return;
    at = skip_field(at + 1);
    fields[STAT_STATE] = (unsigned char)at[-1];
    for (int field = STAT_STATE + 1; field < STAT_FIELD_LIMIT; field++)
        fields[field] = strtoull(at, &at, 10);
}

bool thread_is_asleep(pid_t pid, pid_t tid)
{
    uint64_t fields[STAT_FIELD_LIMIT] = {0};
    AUTO_FREE char *name = format_text("task/%d/stat", tid);

    read_stat(pid, name, fields);
    return fields[STAT_STATE] && fields[STAT_STATE] != 'R';
}

bool task_exists(pid_t id)
{
    return kill(id, 0) == 0 || errno != ESRCH;
}

bool thread_exists(pid_t pid, pid_t tid)
{
    return syscall(SYS_tgkill, pid, tid, 0) == 0 || errno != ESRCH;
}

/* The first thread is a zombie from its own end on, and others may outlive it. */
bool process_has_ended(pid_t pid)
{
    AUTO_VECTOR char_vector status = {0};

    if (!procfs_read(pid, "status", &status))
        return !task_exists(pid);
    return strstr(status.items, "\nState:\tZ") && strstr(status.items, "\nThreads:\t1\n");
}

pid_t procfs_parent(pid_t pid)
{
    uint64_t fields[STAT_FIELD_LIMIT] = {0};

    read_stat(pid, "stat", fields);
    return (pid_t)fields[STAT_PARENT];
}

struct cpu_times process_tree_times(pid_t pid)
{
    uint64_t fields[STAT_FIELD_LIMIT] = {0};
    uint64_t tick_ns = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);

    read_stat(pid, "stat", fields);
    /* The file rounds down to whole ticks, so it gives only the proportion of the exact clock. */
    uint64_t own_ns = process_cpu_time(pid);
    uint64_t own_ticks = fields[STAT_USER_TICKS] + fields[STAT_SYSTEM_TICKS];
    double system_share = own_ticks ? (double)fields[STAT_SYSTEM_TICKS] / (double)own_ticks : 0;
    uint64_t system_ns = (uint64_t)((double)own_ns * system_share);

    return (struct cpu_times){
        .user_ns = saturating_sub(own_ns, system_ns) + fields[STAT_CHILDREN_USER_TICKS] * tick_ns,
        .system_ns = system_ns + fields[STAT_CHILDREN_SYSTEM_TICKS] * tick_ns,
    };
}

uint64_t process_start_time(pid_t pid)
{
    uint64_t fields[STAT_FIELD_LIMIT] = {0};
    uint64_t tick_ns = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);

    read_stat(pid, "stat", fields);
    return read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME) +
           (fields[STAT_START_TICKS] + 1) * tick_ns;
}

uint64_t process_cpu_time(pid_t pid)
{
    clockid_t clock;

    return pid > 0 && clock_getcpuclockid(pid, &clock) == 0 ? read_clock(clock) : 0;
}

size_t process_read(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    struct iovec local = {.iov_base = buffer, .iov_len = size};
    struct iovec remote = {.iov_base = (void *)address, .iov_len = size};
    ssize_t copied = process_vm_readv(tid, &local, 1, &remote, 1, 0);

    return copied > 0 ? (size_t)copied : 0;
}
