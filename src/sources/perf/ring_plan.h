/* Decides how large perf's rings are. The kernel locks their memory, and grants each user some for
 * free (kernel.perf_event_mlock_kb for each online CPU), and each process its `ulimit -l` beyond
 * that. */
#pragma once

#include "target/target.h"

#include <sys/resource.h>

/* What the sizes depend on. */
struct ring_room {
    size_t page_size;
    size_t free_allowance; /* in bytes, for all of the user's processes together */
    size_t locked_limit;   /* in bytes, for this process; SIZE_MAX if there is none */
    uint32_t ranks;        /* of a parallel job on this node; zero outside a job */
};

/* One CPU's rings, in bytes. Each is a power of two, and has a page of header besides. */
struct ring_sizes {
    size_t samples;
    size_t tasks; /* zero if records of tasks go into the ring of samples */
};

struct ring_room find_ring_room(uint32_t ranks);

/* The largest rings that suit so many CPUs and that the kernel would grant, or else the smallest.
 */
struct ring_sizes plan_rings(const struct ring_room *room, size_t cpu_count);
/* Goes to the next smaller sizes, for when others have taken the room. False if there are none. */
bool shrink_rings(const struct ring_room *room, struct ring_sizes *sizes);

/* Whether the rings for so many CPUs would hold whole copies of stacks at the default rate. */
bool rings_are_roomy(const struct ring_room *room, size_t cpu_count);

/* Leaves one of so many ranks on this node only the CPUs that it is bound to, unless its share has
 * room for all. Time that it spends on other CPUs is then counted but not sampled. */
void fit_target_to_rank(struct target *target, uint32_t ranks);

/* Raises the soft `ulimit -l` to the hard one, and gives the limit to put back. The kernel checks
 * it only as a ring is mapped. */
struct rlimit raise_locked_limit(void);
