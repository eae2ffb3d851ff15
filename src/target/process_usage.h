/* The resident memory and the I/O of a process, as the kernel counts them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Bytes through read, write and their kin, whatever the kind of file. They include those of the
 * children that the process has waited for. */
struct io_counts {
    uint64_t read_bytes;
    uint64_t written_bytes;
};

/* Both leave their result as it is on failure. Any thread's ID serves for its process. */
bool read_io_counts(pid_t pid, struct io_counts *counts);
bool read_resident_bytes(pid_t pid, uint64_t *bytes);

/* What can be learned of a command only as it is reaped. */
struct command_usage {
    pid_t pid;
    int io_file; /* kept open, since only root may open that of a process that has ended */
    uint64_t inherited_bytes; /* resident in Sonde, a copy of which became the command */
    bool has_io;
    struct io_counts io;
    uint64_t peak_bytes; /* of the largest process that was waited for */
};

/* For a child that has yet to exec. */
void command_usage_init(struct command_usage *usage, pid_t pid);
void command_usage_deinit(struct command_usage *usage);

/* Otherwise `peak_bytes` is only an upper bound. */
bool command_peak_is_exact(const struct command_usage *usage);

/* As waitpid for any change in any child, without waiting. */
pid_t command_usage_reap(struct command_usage *usage, int *status);
