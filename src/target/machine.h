/* What this machine is and what it permits. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <linux/perf_event.h>
#include <sys/types.h>

#define PARANOID_SETTING "/proc/sys/kernel/perf_event_paranoid"

int perf_open(struct perf_event_attr *attribute, pid_t pid, int cpu, int group,
              unsigned long flags);

enum perf_access {
    PERF_DENIED,      /* no event may be opened */
    PERF_USER_ONLY,   /* events must leave out the kernel */
    PERF_WITH_KERNEL, /* they may include it */
};

/* If perf is denied, `cause` says why and `remedy`, which may be NULL, how to change that. */
enum perf_access probe_perf(struct error *cause, struct error *remedy);

/* Whether an event can pass to new threads and not to new processes, as since Linux 5.13. */
bool perf_can_inherit_only_threads(void);

/* The CPUs that a child of this process could ever run on. */
void usable_cpus(id_vector *cpus);
/* The CPUs that this process is bound to now. */
void bound_cpus(id_vector *cpus);
void online_cpus(id_vector *cpus);

/* The CPU's marketing name, or "". The caller frees it. */
char *processor_name(void);

/* Nanoseconds between the kernel's ticks. */
uint64_t kernel_tick(void);

/* Whether the kernel raises a CPU timer's signal at the tick, even in a system call, which may then
 * fail with EINTR. Newer ones wait until the call returns. */
bool cpu_timers_interrupt_calls(void);

/* Nanoseconds by which a time namespace puts this process's monotonic clock ahead of perf's. */
int64_t monotonic_clock_offset(void);

/* Asks the scheduler to run this thread soon after it wakes, in short turns. */
void prefer_low_latency(void);
