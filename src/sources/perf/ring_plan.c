#include "sources/perf/ring_plan.h"

#include "base/file.h"
#include "base/memory.h"
#include "target/machine.h"

#include <linux/capability.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LARGEST_RING (4 * MIB)
#define ROOMY_RING MIB
/* The kernel's default allowance for a CPU is exactly one such ring and its header. */
#define MODEST_RING (512 * KIB)
#define SMALLEST_RING (128 * KIB)
#define TASK_RING_DIVISOR 16

#define RECORDER_BUDGET (128 * MIB) /* for all CPUs, as far as that leaves each a roomy ring */
#define NODE_BUDGET (480 * MIB)     /* for all ranks together */

#define FREE_ALLOWANCE_SETTING "/proc/sys/kernel/perf_event_mlock_kb"

static bool may_lock_without_limit(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    syscall(SYS_capget, &header, sets);
    return (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) || read_number(PARANOID_SETTING, 0) < 0;
}

struct ring_room find_ring_room(uint32_t ranks)
{
    size_t page_size = (size_t)getpagesize();
    long usual_kib = (long)((MODEST_RING + page_size) / KIB);
    size_t free_pages = (size_t)read_number(FREE_ALLOWANCE_SETTING, usual_kib) * KIB / page_size;
    struct rlimit limit = {0};

    getrlimit(RLIMIT_MEMLOCK, &limit);
    return (struct ring_room){
        .page_size = page_size,
        .free_allowance = free_pages * page_size * (size_t)sysconf(_SC_NPROCESSORS_ONLN),
        .locked_limit = may_lock_without_limit() ? SIZE_MAX : limit.rlim_max,
        .ranks = ranks,
    };
}

static struct ring_sizes pair_of_rings(const struct ring_room *room, size_t samples)
{
    return (struct ring_sizes){.samples = samples,
                               .tasks = MAX(samples / TASK_RING_DIVISOR, room->page_size)};
}

/* Below a modest ring, the depth of stacks is worth more than a second ring. */
bool shrink_rings(const struct ring_room *room, struct ring_sizes *sizes)
{
    if (sizes->samples > MODEST_RING)
        *sizes = pair_of_rings(room, sizes->samples / 2);
    else if (sizes->tasks)
        sizes->tasks = 0;
    else if (sizes->samples > SMALLEST_RING)
        sizes->samples /= 2;
    else
        return false;
    return true;
}

static size_t ring_memory(const struct ring_room *room, struct ring_sizes sizes, size_t cpu_count)
{
    size_t headers = (sizes.tasks ? 2 : 1) * room->page_size;

    return (sizes.samples + sizes.tasks + headers) * cpu_count;
}

/* The kernel spends the free allowance first, so a rank that starts late may find none left. */
static size_t granted_memory(const struct ring_room *room)
{
    if (room->ranks > 1)
        return MAX(room->free_allowance / room->ranks, room->locked_limit);
    return MIN(room->locked_limit, SIZE_MAX - room->free_allowance) + room->free_allowance;
}

static bool is_too_large(const struct ring_room *room, struct ring_sizes sizes, size_t cpu_count)
{
    size_t memory = ring_memory(room, sizes, cpu_count);

    return memory > granted_memory(room) ||
           (sizes.samples > ROOMY_RING && sizes.samples * cpu_count > RECORDER_BUDGET) ||
           (room->ranks > 1 && memory > NODE_BUDGET / room->ranks);
}

struct ring_sizes plan_rings(const struct ring_room *room, size_t cpu_count)
{
    struct ring_sizes sizes = pair_of_rings(room, LARGEST_RING);

    while (is_too_large(room, sizes, cpu_count) && shrink_rings(room, &sizes))
        continue;
    return sizes;
}

bool rings_are_roomy(const struct ring_room *room, size_t cpu_count)
{
    return plan_rings(room, cpu_count).samples >= ROOMY_RING;
}

void fit_target_to_rank(struct target *target, uint32_t ranks)
{
    struct ring_room room = find_ring_room(ranks);

    target->ranks_on_node = ranks;
    if (ranks <= 1 || target->kind != TARGET_COMMAND || target->cpus_were_chosen ||
        rings_are_roomy(&room, target->cpus.count))
        return;
    target->cpus.count = 0;
    bound_cpus(&target->cpus);
    /* Only they tell its system time on these CPUs from any time on others. */
    target->wants_switches = true;
}

struct rlimit raise_locked_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_MEMLOCK, &limit);
    setrlimit(RLIMIT_MEMLOCK,
              &(struct rlimit){.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max});
    return limit;
}
