#include "target/counting.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/order.h"
#include "target/machine.h"
#include "target/perf_ring.h"
#include "target/procfs.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define EXIT_RING_SIZE (256 * KIB)
/* Two events of one task are timed a moment apart at each switch. */
#define ALL_THE_TIME 0.98

struct counter {
    uint64_t order;
    int descriptor;
    uint32_t event;
    uint32_t part;
    uint32_t subject;
    struct count at_start;
    int stopwatch; /* see needs_stopwatch; -1 for none */
    struct count stopwatch_at_start;
};

struct counting {
    const struct target *target;
    const event_list *events;
    const bool *skipped;
    enum split split;
    uint32_t subject_count;
    VECTOR(struct counter) counters;
    VECTOR(int) helpers; /* descriptors that count nothing */
    int stopwatch;       /* of the CPU whose counters are being opened */

    /* The kernel reports each inherited counter as its thread ends. */
    VECTOR(struct perf_ring) rings;
    struct map event_by_id;
    reading_list ended;
    struct map ended_by_key;
    struct interner names;
    struct map name_by_tid;
    bool lost_some;
};

static bool follows_exits(const struct counting *counting)
{
    return counting->split == SPLIT_BY_THREAD && counting->target->kind == TARGET_COMMAND;
}

static bool is_told_by_cpu(const struct counting *counting, const struct event *event)
{
    return target_follows_tasks(counting->target) &&
           (counting->split == SPLIT_BY_CPU || !is_counted_wherever_run(counting->target, event));
}

/* A task's event for one CPU is enabled wherever the task runs, so time on other CPUs looks like
 * time without a counter. A dummy event on the same CPU tells how long the task was there. */
static bool needs_stopwatch(const struct counting *counting, const struct event *event)
{
    return event->codes[0].is_of_core && is_told_by_cpu(counting, event) &&
           !follows_exits(counting);
}

static bool needs_any_stopwatch(const struct counting *counting)
{
    vector_each (event, counting->events) {
        if (needs_stopwatch(counting, event))
            return true;
    }
    return false;
}

static int open_helper(struct counting *counting, struct subject subject, int cpu,
                       struct perf_event_attr attribute)
{
    attribute.size = sizeof attribute;
    attribute.type = PERF_TYPE_SOFTWARE;
    attribute.config = PERF_COUNT_SW_DUMMY;
    attribute.exclude_kernel = true;
    int descriptor = cpu == ANY_CPU
                         ? perf_open(&attribute, subject.handle, cpu, -1, 0)
                         : target_open_event(counting->target, subject, cpu, -1, &attribute, false);
    vector_push(&counting->helpers, descriptor);
    return descriptor;
}

static int open_exit_ring(struct counting *counting, struct subject subject, int cpu)
{
    int descriptor =
        open_helper(counting, subject, cpu, (struct perf_event_attr){.comm = true, .task = true});
    struct perf_ring ring;

    if (descriptor < 0 || !perf_ring_init(&ring, descriptor, EXIT_RING_SIZE))
        return -1;
    vector_push(&counting->rings, ring);
    return descriptor;
}

static bool open_counter(struct counting *counting, struct subject subject, int cpu,
                         const struct event *event, const struct event_code *code,
                         struct group_leader *leader, struct error *error)
{
    struct counter counter = {.event = (uint32_t)(event - counting->events->items),
                              .subject = counting->subject_count,
                              .stopwatch =
                                  needs_stopwatch(counting, event) ? counting->stopwatch : -1};
    struct perf_event_attr attribute;

    if (target_reaches_unwanted_children(counting->target))
        return fail(
            error,
            "counting with --no-children needs Linux 5.13; `sonde record` can sample without them");
    if (!target_attribute(counting->target, event, code, &attribute, error))
        return false;
    attribute.read_format = COUNT_FORMAT | (follows_exits(counting) ? PERF_FORMAT_ID : 0);
    attribute.inherit_stat = follows_exits(counting);
    attribute.precise_ip = 0;
    counter.descriptor =
        target_open_member(counting->target, subject, cpu, event, &attribute, leader);
    if (counter.descriptor < 0)
        return errno == ESRCH || explain_open_failure(counting->target, event, errno, error);
    if (counting->split != SPLIT_NONE)
        counter.part = (uint32_t)(counting->split == SPLIT_BY_CPU ? cpu : subject.handle);
    counter.order = pair_key(counter.part, counter.event);
    vector_push(&counting->counters, counter);
    return true;
}

static bool open_on_cpu(struct counting *counting, struct subject subject, int cpu,
                        struct error *error)
{
    AUTO_VECTOR group_leaders leaders = {0};

    if (cpu != ANY_CPU && needs_any_stopwatch(counting))
        counting->stopwatch = open_helper(counting, subject, cpu,
                                          (struct perf_event_attr){.read_format = COUNT_FORMAT});
    vector_each (event, counting->events) {
        for (size_t i = 0;
             i < event->code_count && !counting->skipped[event - counting->events->items]; i++) {
            const struct event_code *code = &event->codes[i];
            if ((cpu == ANY_CPU || code_serves_cpu(code, (uint32_t)cpu)) &&
                !open_counter(counting, subject, cpu, event, code, leader_for(&leaders, code, cpu),
                              error))
                return false;
        }
    }
    return true;
}

static bool report_exits(struct counting *counting, struct subject subject, int cpu, size_t first,
                         struct error *error)
{
    int ring = open_exit_ring(counting, subject, cpu);

    for (size_t i = first; i < counting->counters.count; i++) {
        const struct counter *counter = &counting->counters.items[i];
        uint64_t id = 0;
        if (ring < 0 || ioctl(counter->descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring) != 0)
            return fail(error, "cannot follow the ends of threads: %s", strerror(errno));
        ioctl(counter->descriptor, PERF_EVENT_IOC_ID, &id);
        map_put(&counting->event_by_id, id, counter->event + 1);
    }
    return true;
}

static void set_name(struct counting *counting, uint32_t tid, const char *name)
{
    map_put(&counting->name_by_tid, tid, intern(&counting->names, name) + 1);
}

static const char *name_of(const struct counting *counting, uint32_t tid)
{
    uint32_t name = map_get(&counting->name_by_tid, tid);

    return name ? interned(&counting->names, name - 1) : "";
}

static bool open_subject(void *context, struct subject subject, struct error *error)
{
    struct counting *counting = context;
    const struct target *target = counting->target;
    AUTO_VECTOR char_vector name = {0};

    counting->subject_count++;
    if (counting->split == SPLIT_BY_THREAD && procfs_name(subject.handle, &name))
        set_name(counting, (uint32_t)subject.handle, name.items);
    if (target_follows_tasks(target) && !target->cpus_were_chosen &&
        counting->split != SPLIT_BY_CPU && !follows_exits(counting) &&
        !needs_any_stopwatch(counting))
        return open_on_cpu(counting, subject, ANY_CPU, error);
    /* An event that is not inherited keeps the kernel from trading counters between this thread and
     * its children. */
    if (follows_exits(counting))
        open_helper(counting, subject, ANY_CPU, (struct perf_event_attr){0});
    vector_each (cpu, &target->cpus) {
        size_t first = counting->counters.count;
        if (!open_on_cpu(counting, subject, (int)*cpu, error) ||
            (follows_exits(counting) && !report_exits(counting, subject, (int)*cpu, first, error)))
            return false;
    }
    return true;
}

struct counting *counting_create(const struct target *target, const event_list *events,
                                 const bool *skipped, enum split split, struct error *error)
{
    struct counting *counting = allocate(1, sizeof *counting);

    *counting =
        (struct counting){.target = target, .events = events, .skipped = skipped, .split = split};
    interner_init(&counting->names);
    if (!target_each_subject(target, open_subject, counting, error)) {
        counting_destroy(counting);
        return NULL;
    }
    vector_each (counter, &counting->counters) {
        if (target->kind == TARGET_PROCESSES) {
            counter->at_start = read_count(counter->descriptor);
            if (counter->stopwatch >= 0)
                counter->stopwatch_at_start = read_count(counter->stopwatch);
        } else if (target->kind != TARGET_COMMAND) {
            ioctl(counter->descriptor, PERF_EVENT_IOC_ENABLE, 0);
        }
    }
    vector_sort_by_key(&counting->counters);
    return counting;
}

void counting_destroy(struct counting *counting)
{
    if (!counting)
        return;
    vector_each (ring, &counting->rings)
        perf_ring_deinit(ring);
    vector_each (counter, &counting->counters)
        close(counter->descriptor);
    vector_each (helper, &counting->helpers)
        close_descriptor(helper);
    vector_deinit(&counting->rings);
    vector_deinit(&counting->counters);
    vector_deinit(&counting->helpers);
    vector_deinit(&counting->ended);
    map_deinit(&counting->event_by_id);
    map_deinit(&counting->ended_by_key);
    map_deinit(&counting->name_by_tid);
    interner_deinit(&counting->names);
    free(counting);
}

static void note_last_count(struct counting *counting, uint32_t tid, struct cursor *body)
{
    struct count count = {0};

    cursor_copy(body, &count, offsetof(struct count, lost));
    uint32_t event = map_get(&counting->event_by_id, cursor_u64(body));
    if (!event)
        return;
    if (is_told_by_cpu(counting, &counting->events->items[event - 1]))
        count.enabled_ns = count.running_ns;
    size_t index =
        map_get_or_put(&counting->ended_by_key, pair_key(tid, event), counting->ended.count + 1) -
        1;
    if (index == counting->ended.count)
        vector_push(&counting->ended,
                    {.event = event - 1, .part = tid, .sum.is_per_cpu_on_tasks = true});
    count_sum_add(&counting->ended.items[index].sum, 0, count);
}

static void take_record(struct counting *counting, struct bytes record)
{
    uint32_t type = ((const struct perf_event_header *)record.data)->type;
    struct cursor body = cursor_from(record, sizeof(struct perf_event_header) + sizeof(uint32_t));
    uint32_t tid = cursor_u32(&body);

    if (type == PERF_RECORD_READ) {
        note_last_count(counting, tid, &body);
    } else if (type == PERF_RECORD_COMM) {
        set_name(counting, tid, cursor_text(&body));
    } else if (type == PERF_RECORD_FORK) {
        tid = cursor_u32(&body);
        if (!map_get(&counting->name_by_tid, tid))
            set_name(counting, tid, name_of(counting, cursor_u32(&body)));
    }
    counting->lost_some |= type == PERF_RECORD_LOST;
}

void counting_poll(struct counting *counting)
{
    vector_each (ring, &counting->rings) {
        counting->lost_some |= perf_ring_refresh(ring) > ring->size - KIB / 8;
        for (; ring->next.size; perf_ring_advance(ring))
            take_record(counting, ring->next);
    }
}

/* The first thread's counters hold what its children left them. */
static void add_ended_threads(const struct counting *counting, reading_list *readings)
{
    size_t own_count = readings->count;

    vector_each (ended, &counting->ended) {
        for (struct reading *own = readings->items; own < readings->items + own_count; own++) {
            if (own->event == ended->event)
                own->sum.value = saturating_sub(own->sum.value, ended->sum.value);
        }
        vector_push(readings, *ended);
    }
}

static int compare_readings(const void *a, const void *b)
{
    const struct reading *first = a;
    const struct reading *second = b;

    return COMPARE(pair_key(first->part, first->event), pair_key(second->part, second->event));
}

static uint64_t time_on_own_cpu_ns(const struct counter *counter, struct count count)
{
    if (counter->stopwatch < 0)
        return count.running_ns;
    uint64_t time_ns =
        count_since(counter->stopwatch_at_start, read_count(counter->stopwatch)).running_ns;
    return (double)count.running_ns < ALL_THE_TIME * (double)time_ns ? time_ns : count.running_ns;
}

bool counting_read(struct counting *counting, reading_list *readings, struct error *error)
{
    bool follows_tasks = target_follows_tasks(counting->target);

    counting_poll(counting);
    readings->count = 0;
    vector_each (counter, &counting->counters) {
        bool is_by_cpu = is_told_by_cpu(counting, &counting->events->items[counter->event]);
        if (counter == counting->counters.items || counter[-1].order != counter->order)
            vector_push(readings, {.event = counter->event,
                                   .part = counter->part,
                                   .sum.is_per_cpu_on_tasks = follows_tasks && !is_by_cpu});
        struct count count = count_since(counter->at_start, read_count(counter->descriptor));
        if (is_by_cpu)
            count.enabled_ns = time_on_own_cpu_ns(counter, count);
        count_sum_add(&vector_last(readings)->sum, counter->subject, count);
    }
    add_ended_threads(counting, readings);
    vector_each (reading, readings)
        reading->name = counting->split == SPLIT_BY_THREAD ? name_of(counting, reading->part) : "";
    vector_sort(readings, compare_readings);
    return !counting->lost_some ||
           fail(error,
                "threads ended too fast for their counts to be kept apart; leave out --by thread");
}
