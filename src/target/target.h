/* What is measured, and the perf events that reach it. */
#pragma once

#include "events/event.h"

#include <sys/types.h>

#define ANY_CPU (-1)

enum target_kind {
    TARGET_COMMAND,   /* a child that has yet to exec */
    TARGET_PROCESSES, /* running processes, with their descendants */
    TARGET_CGROUP,    /* whatever runs in a cgroup */
    TARGET_MACHINE,   /* whatever runs on the CPUs */
};

struct target {
    enum target_kind kind;
    id_vector pids;
    const char *cgroup_path;
    id_vector cpus;
    bool cpus_were_chosen;  /* so the target may also run elsewhere */
    uint32_t ranks_on_node; /* of the parallel job that the target is a rank of; otherwise zero */
    bool without_children;
    bool may_see_kernel;
    bool is_read_at_samples; /* its memory is, so each must wake the recorder at once */
    bool wants_switches;     /* the time of each context switch matters, not only threads' totals */
};

void target_deinit(struct target *target);

static inline bool target_follows_tasks(const struct target *target)
{
    return target->kind == TARGET_COMMAND || target->kind == TARGET_PROCESSES;
}

/* Whether this kernel is too old to keep events from the children that are to be left out. */
bool target_reaches_unwanted_children(const struct target *target);

/* One subject of perf_event_open: a thread, a cgroup's descriptor, or -1 for everything. */
struct subject {
    pid_t pid;
    pid_t handle;
};

/* Treats a thread that has ended (ESRCH) as done. */
typedef bool subject_opener(void *context, struct subject subject, struct error *error);

bool target_each_subject(const struct target *target, subject_opener *open_subject, void *context,
                         struct error *error);

/* Opens an event on a subject. It sets the attribute's inheritance and start for the kind of
 * target, and gives up what an older kernel or a lesser PMU lacks. Returns -1 with errno set. */
int target_open_event(const struct target *target, struct subject subject, int cpu, int group,
                      struct perf_event_attr *attribute, bool wants_best_precision);

struct group_leader {
    unsigned group;
    int descriptor;
    struct event_code code; /* of the first event that it led */
};

typedef VECTOR(struct group_leader) group_leaders;

/* A group is really one for each PMU. This finds or adds the leader for a code. */
struct group_leader *leader_for(group_leaders *leaders, const struct event_code *code, int cpu);

/* The same for one of a list's events, which joins or becomes `leader` if it is in a group. */
int target_open_member(const struct target *target, struct subject subject, int cpu,
                       const struct event *event, struct perf_event_attr *attribute,
                       struct group_leader *leader);

bool code_serves_cpu(const struct event_code *code, uint32_t cpu);
/* The event's code for the first PMU that serves a CPU, or NULL. */
const struct event_code *code_for_cpu(const struct event *event, uint32_t cpu);

/* False if the target may run on CPUs where the event is not counted. */
bool is_counted_wherever_run(const struct target *target, const struct event *event);

/* The attribute for an event, limited to what the target may see. */
bool target_attribute(const struct target *target, const struct event *event,
                      const struct event_code *code, struct perf_event_attr *attribute,
                      struct error *error);

/* Says why target_open_event failed, and what would help. Always false. */
bool explain_open_failure(const struct target *target, const struct event *event, int cause,
                          struct error *error);
