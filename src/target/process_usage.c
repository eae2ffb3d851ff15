#include "target/process_usage.h"

#include "base/file.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

/* The most that the copy of Sonde touches on its way to the exec. */
#define LAUNCH_BYTES (2 * MIB)

static int open_in_proc(pid_t pid, const char *name)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Both of the files that are read here begin with the two numbers that matter. */
static bool read_two_numbers(int file, uint64_t *first, uint64_t *second)
{
    static const char digits[] = "0123456789";
    char text[64] = "";
    char *at = text;

    if (file < 0 || pread(file, text, sizeof text - 1, 0) <= 0)
        return false;
    *first = strtoull(at + strcspn(at, digits), &at, 10);
    *second = strtoull(at + strcspn(at, digits), &at, 10);
    return true;
}

bool read_io_counts(pid_t pid, struct io_counts *counts)
{
    AUTO_CLOSE int file = open_in_proc(pid, "io");

    return read_two_numbers(file, &counts->read_bytes, &counts->written_bytes);
}

bool read_resident_bytes(pid_t pid, uint64_t *bytes)
{
    AUTO_CLOSE int file = open_in_proc(pid, "statm");
    uint64_t mapped_pages = 0;
    uint64_t resident_pages = 0;

    if (!read_two_numbers(file, &mapped_pages, &resident_pages) || !mapped_pages)
        return false;
    *bytes = resident_pages * (uint64_t)getpagesize();
    return true;
}

void command_usage_init(struct command_usage *usage, pid_t pid)
{
    *usage = (struct command_usage){.pid = pid, .io_file = open_in_proc(pid, "io")};
    /* The child is still faulting in Sonde's code, so its own figure would depend on the moment. */
    read_resident_bytes(getpid(), &usage->inherited_bytes);
}

void command_usage_deinit(struct command_usage *usage)
{
    if (usage->pid)
        close_descriptor(&usage->io_file);
}

/* The kernel's peak for a process outlasts an exec, so one that is near Sonde's own size may be
 * Sonde's. */
bool command_peak_is_exact(const struct command_usage *usage)
{
    return usage->peak_bytes > usage->inherited_bytes + LAUNCH_BYTES;
}

pid_t command_usage_reap(struct command_usage *usage, int *status)
{
    siginfo_t change = {0};
    struct rusage used = {0};

    waitid(P_ALL, 0, &change, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT);
    if (!change.si_pid)
        return 0;
    bool is_command = change.si_pid == usage->pid;
    if (is_command)
        usage->has_io =
            read_two_numbers(usage->io_file, &usage->io.read_bytes, &usage->io.written_bytes);
    pid_t pid = wait4(change.si_pid, status, WNOHANG | WUNTRACED | WCONTINUED, &used);
    usage->peak_bytes = MAX(usage->peak_bytes, (uint64_t)used.ru_maxrss * KIB);
    return pid;
}
