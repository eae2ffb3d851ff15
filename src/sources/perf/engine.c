#include "sources/perf/engine.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/old_systems.h"
#include "base/order.h"
#include "sources/perf/decoder.h"
#include "sources/perf/ring_plan.h"
#include "target/counts.h"
#include "target/machine.h"
#include "target/perf_ring.h"
#include "target/procfs.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define SMALLEST_STACK_COPY (4 * KIB)
#define LARGEST_RECORD (64 * KIB)
/* A ring should last this long unread, since the recorder may have to wait for a CPU. */
#define RING_ENDURANCE (15 * MILLISECOND)
#define ASSUMED_COUNTER_RATE 4000
#define TASK_RING_WAKE_BYTES 256 /* an exec writes more than this */
#define LONGEST_SLEEP (100 * MILLISECOND)
#define LONGEST_SLEEP_WITHOUT_TASK_RINGS (10 * MILLISECOND)
#define MAPS_READ_INTERVAL (250 * MILLISECOND)
#define TASK_EVENTS UINT32_MAX

enum ring_role {
    RING_TASKS,   /* mappings, births, names and exits */
    RING_SAMPLES, /* samples and context switches */
    RING_ROLE_COUNT,
};

struct cpu_ring {
    struct perf_ring ring;
    int owner; /* the descriptor that is mapped */
    uint64_t next_time_ns;
    uint64_t lost_by_records;
    uint64_t lost_delivered;
    bool was_nearly_full; /* at the start of this round */
};

struct opened_event {
    int descriptor;
    uint32_t event; /* or TASK_EVENTS */
    uint32_t subject;
    uint32_t ring;
};

struct perf_engine {
    struct engine engine;
    const struct target *target;
    const event_list *events;
    struct perf_decoder decoder;
    struct ring_sizes ring_sizes;
    VECTOR(struct cpu_ring) rings; /* RING_ROLE_COUNT for each of the target's CPUs */
    VECTOR(struct opened_event) opened;
    VECTOR(struct subject) subjects;
    bool rings_do_not_fit;
    bool has_announced_subjects;
    bool reaches_unwanted_children; /* so their records are dropped, and counts are of no use */
    struct map subject_pids;
    uint64_t clock_offset_ns; /* to add to a record's time, modulo 2^64 */
    uint64_t maps_interval;
    struct map maps_were_read; /* by pid, in that interval */
    struct map subject_by_id;  /* event ID to subject index plus one */
    struct map subject_of_tid; /* the one whose events a thread's records are taken from */
    uint64_t round_ns;
    VECTOR(struct cpu_ring *) heap; /* the rings with records of this round, oldest first */
};

static void close_all(struct perf_engine *perf)
{
    vector_each (ring, &perf->rings) {
        perf_ring_deinit(&ring->ring);
        *ring = (struct cpu_ring){0};
    }
    vector_each (opened, &perf->opened)
        close(opened->descriptor);
    perf->opened.count = 0;
    perf->subjects.count = 0;
    perf->engine.source.descriptors.count = 0;
    perf_decoder_deinit(&perf->decoder);
    map_deinit(&perf->subject_by_id);
}

static void destroy(struct source *source)
{
    struct perf_engine *perf = (struct perf_engine *)source;

    close_all(perf);
    vector_deinit(&perf->rings);
    vector_deinit(&perf->opened);
    vector_deinit(&perf->subjects);
    vector_deinit(&perf->heap);
    engine_deinit(&perf->engine);
    map_deinit(&perf->maps_were_read);
    map_deinit(&perf->subject_of_tid);
    map_deinit(&perf->subject_pids);
    free(perf);
}

static size_t ring_size(const struct perf_engine *perf, enum ring_role role)
{
    return role == RING_SAMPLES ? perf->ring_sizes.samples : perf->ring_sizes.tasks;
}

/* The ring that takes the records of tasks. */
static enum ring_role task_role(const struct perf_engine *perf)
{
    return perf->ring_sizes.tasks ? RING_TASKS : RING_SAMPLES;
}

static uint64_t longest_sleep_ns(const struct perf_engine *perf)
{
    return perf->ring_sizes.tasks ? LONGEST_SLEEP : LONGEST_SLEEP_WITHOUT_TASK_RINGS;
}

/* How much a ring of samples holds when it wakes the recorder. */
static uint32_t sample_wake_bytes(const struct engine *engine)
{
    bool is_roomy = engine->stack_copy_size == FULL_STACK_COPY && engine->ring_size >= 2 * MIB;

    return engine->ring_size / (is_roomy ? 2 : 4);
}

static void set_common_fields(struct perf_event_attr *attribute)
{
    attribute->sample_type |=
        PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
    attribute->read_format = COUNT_FORMAT | PERF_FORMAT_LOST;
    attribute->sample_id_all = true;
    attribute->use_clockid = true;
    attribute->clockid = CLOCK_MONOTONIC;
    attribute->watermark = true;
}

static struct perf_event_attr task_attribute(const struct perf_engine *perf)
{
    struct perf_event_attr attribute = {
        .size = sizeof attribute,
        .type = PERF_TYPE_SOFTWARE,
        /* Its count is the meter. It also costs a context switch less than a dummy event does, as
         * it shares the sampling clock's PMU. */
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .exclude_kernel = true,
        .exclude_hv = true,
        .mmap = true,
        .mmap2 = true,
        .comm = true,
        .comm_exec = true,
        .task = true,
        .wakeup_watermark =
            perf->ring_sizes.tasks ? TASK_RING_WAKE_BYTES : sample_wake_bytes(&perf->engine),
    };

    set_perf_flag(&attribute, PERF_BUILD_ID_FLAG, true);
    set_common_fields(&attribute);
    return attribute;
}

static void add_sampling_fields(const struct perf_engine *perf, const struct event *event,
                                struct perf_event_attr *attribute)
{
    const struct engine *engine = &perf->engine;

    set_common_fields(attribute);
    attribute->sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    /* With a fixed period, asking for each sample's would have software events sample every time.
     */
    attribute->sample_type |= event->rate ? PERF_SAMPLE_PERIOD : 0;
    /* Only the chain of a precise sample has the pc that goes with its stack. */
    if (!attribute->exclude_kernel || event->precision)
        attribute->sample_type |= PERF_SAMPLE_CALLCHAIN;
    attribute->exclude_callchain_kernel = attribute->exclude_kernel;
    attribute->exclude_callchain_user = !event->precision;
    attribute->sample_max_stack = attribute->exclude_kernel && event->precision ? 1 : 0;
    attribute->exclude_idle = event->kind == EVENT_CPU_TIME;
    attribute->sample_regs_user = perf_register_mask;
    attribute->sample_stack_user = engine->stack_copy_size;
    attribute->freq = event->rate != 0;
    attribute->sample_period = event->rate ? event->rate : event->period;
    if (event->kind == EVENT_CPU_TIME)
        attribute->sample_period *= MICROSECOND;
    attribute->wakeup_watermark = sample_wake_bytes(engine);
    if (perf->target->is_read_at_samples) {
        attribute->watermark = false;
        attribute->wakeup_events = 1;
    }
}

static bool connect_to_ring(struct perf_engine *perf, const struct opened_event *opened,
                            struct error *error)
{
    struct cpu_ring *ring = &perf->rings.items[opened->ring];

    if (ring->ring.control) {
        return ioctl(opened->descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->owner) == 0 ||
               fail(error, "cannot share a perf ring: %s", strerror(errno));
    }
    if (!perf_ring_init(&ring->ring, opened->descriptor,
                        ring_size(perf, opened->ring % RING_ROLE_COUNT))) {
        perf->rings_do_not_fit = errno == EPERM || errno == ENOMEM;
        return fail(error, "no locked memory is left for perf's rings; raise ulimit -l or "
                           "kernel.perf_event_mlock_kb");
    }
    ring->owner = opened->descriptor;
    return true;
}

static bool adopt(struct perf_engine *perf, struct opened_event opened,
                  const struct perf_event_attr *attribute, struct error *error)
{
    struct perf_decoder *decoder = &perf->decoder;
    uint64_t id = 0;
    size_t layout = 0;

    vector_push(&perf->opened, opened);
    while (layout < decoder->layouts.count && decoder->layouts.items[layout].event != opened.event)
        layout++;
    if (layout == decoder->layouts.count)
        vector_push(&decoder->layouts, {.attribute = *attribute, .event = opened.event});
    ioctl(opened.descriptor, PERF_EVENT_IOC_ID, &id);
    map_put(&decoder->layout_by_id, id, layout + 1);
    map_put(&perf->subject_by_id, id, opened.subject + 1);
    /* Any event on a ring can wake its reader, and one whose thread has ended no longer does. */
    if (opened.event == TASK_EVENTS || opened.event == 0 ||
        !perf->rings.items[opened.ring].ring.control)
        vector_push(&perf->engine.source.descriptors, opened.descriptor);
    return connect_to_ring(perf, &opened, error);
}

static bool open_on_cpu(struct perf_engine *perf, size_t cpu_index, struct error *error)
{
    const struct target *target = perf->target;
    uint32_t subject_index = perf->subjects.count - 1;
    struct subject subject = perf->subjects.items[subject_index];
    uint32_t cpu = target->cpus.items[cpu_index];
    struct perf_event_attr attribute = task_attribute(perf);
    struct opened_event opened = {.event = TASK_EVENTS,
                                  .subject = subject_index,
                                  .ring = cpu_index * RING_ROLE_COUNT + task_role(perf)};
    struct group_leader leader = {0};
    bool reports_switches = perf->engine.source.sees.context_switches;

    opened.descriptor = target_open_event(target, subject, (int)cpu, -1, &attribute, false);
    if (opened.descriptor < 0)
        return errno == ESRCH || explain_open_failure(target, NULL, errno, error);
    if (!adopt(perf, opened, &attribute, error))
        return false;

    opened.ring = cpu_index * RING_ROLE_COUNT + RING_SAMPLES;
    vector_each (event, perf->events) {
        const struct event_code *code = code_for_cpu(event, cpu);
        if (!code)
            continue;
        if (!target_attribute(target, event, code, &attribute, error))
            return false;
        add_sampling_fields(perf, event, &attribute);
        attribute.context_switch = reports_switches;
        reports_switches = false;
        opened.event = (uint32_t)(event - perf->events->items);
        opened.descriptor =
            target_open_member(target, subject, (int)cpu, event, &attribute, &leader);
        if (opened.descriptor < 0)
            return errno == ESRCH || explain_open_failure(target, event, errno, error);
        if (!adopt(perf, opened, &attribute, error))
            return false;
    }
    return true;
}

static bool open_subject(void *context, struct subject subject, struct error *error)
{
    struct perf_engine *perf = context;
    size_t first = perf->opened.count;

    vector_push(&perf->subjects, subject);
    if (perf->reaches_unwanted_children)
        map_put(&perf->subject_pids, subject.pid, true);
    for (size_t i = 0; i < perf->target->cpus.count; i++) {
        if (!open_on_cpu(perf, i, error))
            return false;
    }
    for (size_t i = first; i < perf->opened.count && perf->target->kind != TARGET_COMMAND; i++)
        ioctl(perf->opened.items[i].descriptor, PERF_EVENT_IOC_ENABLE, 0);
    return true;
}

/* Every sample takes its whole stack size from the ring, however little of it the stack fills. */
static uint32_t stack_copy_size(const event_list *events, size_t ring)
{
    uint64_t rate = 0;

    vector_each (event, events) {
        if (event->kind == EVENT_CPU_TIME)
            rate += SECOND / MICROSECOND / event->period;
        else
            rate += event->rate ? event->rate : ASSUMED_COUNTER_RATE;
    }
    size_t samples = MAX(rate * RING_ENDURANCE / SECOND, 4);
    size_t size = MAX(ring / samples, SMALLEST_STACK_COPY) & ~(KIB - 1);
    return MIN(size, FULL_STACK_COPY);
}

static void sift_down(struct perf_engine *perf, size_t at)
{
    struct cpu_ring **heap = perf->heap.items;

    for (size_t child; (child = at * 2 + 1) < perf->heap.count; at = child) {
        if (child + 1 < perf->heap.count &&
            heap[child + 1]->next_time_ns < heap[child]->next_time_ns)
            child++;
        if (heap[at]->next_time_ns <= heap[child]->next_time_ns)
            break;
        struct cpu_ring *parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

/* Losses are learned twice: from the event's count at once, and from a record once there is room.
 */
static void report_loss(struct perf_engine *perf, struct cpu_ring *ring, uint64_t lost_so_far,
                        uint64_t time_ns, const struct sink *sink)
{
    struct record record = {.kind = RECORD_LOSS, .time_ns = time_ns};
    enum ring_role role = (ring - perf->rings.items) % RING_ROLE_COUNT;

    record.loss.count = saturating_sub(lost_so_far, ring->lost_delivered);
    if (!record.loss.count)
        return;
    ring->lost_delivered += record.loss.count;
    if (role == RING_SAMPLES) {
        record.loss.kind = LOSS_SAMPLES;
        deliver(sink, &record);
        record.loss.count = 0; /* any records of tasks are among those */
    }
    if (role == task_role(perf)) {
        record.loss.kind = LOSS_MAPPINGS;
        map_deinit(&perf->maps_were_read);
        deliver(sink, &record);
    }
}

static uint64_t lost_by_counts(const struct perf_engine *perf, const struct cpu_ring *ring)
{
    uint64_t lost = 0;

    vector_each (opened, &perf->opened) {
        if (&perf->rings.items[opened->ring] == ring)
            lost += read_count(opened->descriptor).lost;
    }
    return lost;
}

/* A thread born while its process was being attached may have both inherited events and its own. */
static bool is_duplicate(struct perf_engine *perf, struct bytes bytes, const struct record *record)
{
    if (perf->target->kind != TARGET_PROCESSES || record->kind == RECORD_BIRTH)
        return false;
    size_t id_index = record->kind == RECORD_SAMPLE ? 1 : bytes.size / sizeof(uint64_t) - 1;
    uint32_t subject =
        map_get(&perf->subject_by_id, leading_u64(bytes.data, id_index, sizeof(uint64_t)));

    if (record->kind == RECORD_EXIT)
        map_remove(&perf->subject_of_tid, record->tid);
    if (!subject || (record->kind != RECORD_SAMPLE && record->kind != RECORD_SWITCH_IN &&
                     record->kind != RECORD_SWITCH_OUT))
        return false;
    return map_get_or_put(&perf->subject_of_tid, record->tid, subject) != subject;
}

static void deliver_next(struct perf_engine *perf, struct cpu_ring *ring, const struct sink *sink)
{
    struct sample_record sample;
    struct record record;

    if (!perf_decode(&perf->decoder, ring->ring.next, &record, &sample))
        return;
    record.time_ns = ring->next_time_ns;
    if (record.kind == RECORD_BIRTH && record.pid != record.parent.pid &&
        perf->target->without_children)
        return;
    if (record.kind == RECORD_LOSS)
        report_loss(perf, ring, ring->lost_by_records += record.loss.count, record.time_ns, sink);
    else if (perf->reaches_unwanted_children && !map_get(&perf->subject_pids, record.pid))
        return;
    else if (!is_duplicate(perf, ring->ring.next, &record))
        deliver(sink, &record);
}

static bool has_record_due(const struct perf_engine *perf, struct cpu_ring *ring, uint64_t until_ns)
{
    if (ring->ring.next.size)
        ring->next_time_ns =
            perf_record_time(&perf->decoder, ring->ring.next) + perf->clock_offset_ns;
    return ring->ring.next.size && ring->next_time_ns <= until_ns;
}

static void announce_subjects(struct perf_engine *perf, const struct sink *sink)
{
    perf->has_announced_subjects = true;
    vector_each (subject, &perf->subjects) {
        if (perf->target->kind == TARGET_PROCESSES)
            deliver(sink, &(struct record){.kind = RECORD_PRESENCE,
                                           .pid = subject->pid,
                                           .tid = subject->handle});
    }
}

static uint64_t next_record_time(const struct perf_engine *perf)
{
    return perf->heap.count ? perf->heap.items[0]->next_time_ns : NO_RECORD;
}

/* Whatever caused a record stamped before `until_ns` was itself written before `until_ns`, so it is
 * in its ring by now: merging by time applies causes before their effects. */
static uint64_t gather(struct source *source, uint64_t until_ns)
{
    struct perf_engine *perf = (struct perf_engine *)source;

    perf->round_ns = until_ns;
    vector_each (ring, &perf->rings) {
        size_t unread = perf_ring_refresh(&ring->ring);
        ring->was_nearly_full = unread + MIN(LARGEST_RECORD, ring->ring.size / 2) > ring->ring.size;
        if (has_record_due(perf, ring, until_ns))
            vector_push(&perf->heap, ring);
    }
    for (size_t at = perf->heap.count / 2; at-- > 0;)
        sift_down(perf, at);
    return perf->has_announced_subjects ? next_record_time(perf) : 0;
}

static uint64_t drain(struct source *source, uint64_t until_ns, const struct sink *sink)
{
    struct perf_engine *perf = (struct perf_engine *)source;

    if (!perf->has_announced_subjects)
        announce_subjects(perf, sink);
    while (next_record_time(perf) <= until_ns) {
        struct cpu_ring *ring = perf->heap.items[0];
        deliver_next(perf, ring, sink);
        perf_ring_advance(&ring->ring);
        if (!has_record_due(perf, ring, perf->round_ns))
            perf->heap.items[0] = perf->heap.items[--perf->heap.count];
        sift_down(perf, 0);
    }
    return next_record_time(perf);
}

static void find_mappings(struct source *source, uint32_t pid, uint32_t tid,
                          const struct sink *sink)
{
    struct perf_engine *perf = (struct perf_engine *)source;
    struct record model = {
        .pid = pid, .tid = tid, .time_ns = now(), .mapping.only_if_unmapped = true};
    uint64_t interval = model.time_ns / MAPS_READ_INTERVAL;
    AUTO_VECTOR char_vector text = {0};

    if (interval != perf->maps_interval)
        map_deinit(&perf->maps_were_read);
    perf->maps_interval = interval;
    if (map_get(&perf->maps_were_read, pid))
        return;
    map_put(&perf->maps_were_read, pid, true);
    if (procfs_read_maps((pid_t)pid, (pid_t)tid, &text))
        deliver_maps(text.items, &model, sink);
}

static void deliver_total(const struct perf_engine *perf, uint32_t event, const struct sink *sink)
{
    struct count_sum sum = {.is_per_cpu_on_tasks = target_follows_tasks(perf->target)};
    struct record record = {.kind = RECORD_EVENT_TOTAL, .time_ns = perf->round_ns};

    vector_each (opened, &perf->opened) {
        if (opened->event == event)
            count_sum_add(&sum, opened->subject, read_count(opened->descriptor));
    }
    record.total.event = event;
    record.total.count = sum.value;
    /* Time on other CPUs cannot be told from time without a counter. */
    record.total.share_counted =
        sum.is_per_cpu_on_tasks &&
                !is_counted_wherever_run(perf->target, &perf->events->items[event])
            ? 1
            : count_sum_share(&sum);
    deliver(sink, &record);
}

static uint64_t read_cpu_time(void *source)
{
    const struct perf_engine *perf = source;
    uint64_t total_ns = 0;

    vector_each (opened, &perf->opened) {
        if (opened->event == TASK_EVENTS)
            total_ns += read_count(opened->descriptor).value;
    }
    return total_ns;
}

/* They slow a program that switches often. Polls of a thread's clock can stand in,
 * unless the clock counts time that samples do not, or a thread may never be met. */
static bool needs_switch_records(const struct target *target, bool sees_kernel)
{
    return target->wants_switches || target_reaches_unwanted_children(target) ||
           (target_follows_tasks(target) ? target->cpus_were_chosen : !sees_kernel);
}

static void end_round(struct source *source, uint64_t round_ns, const struct sink *sink)
{
    struct perf_engine *perf = (struct perf_engine *)source;

    vector_each (ring, &perf->rings) {
        if (ring->was_nearly_full)
            report_loss(perf, ring, lost_by_counts(perf, ring), round_ns, sink);
    }
    for (uint32_t event = 0; source->is_stopped && event < perf->events->count; event++) {
        if (perf->events->items[event].kind == EVENT_COUNTER && !perf->reaches_unwanted_children)
            deliver_total(perf, event, sink);
    }
    source->next_round_ns = round_ns + longest_sleep_ns(perf);
}

void perf_engine_switch_event(struct engine *engine, uint32_t event, bool is_on)
{
    struct perf_engine *perf = (struct perf_engine *)engine;

    /* The second pass reaches the threads that were being born during the first. */
    for (int pass = 0; pass < 2; pass++) {
        vector_each (opened, &perf->opened) {
            if (opened->event == event)
                ioctl(opened->descriptor, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
                      0);
        }
    }
}

static void stop(struct source *source)
{
    struct perf_engine *perf = (struct perf_engine *)source;

    vector_each (opened, &perf->opened)
        ioctl(opened->descriptor, PERF_EVENT_IOC_DISABLE, 0);
}

static bool open_with_largest_rings(struct perf_engine *perf, struct error *error)
{
    struct ring_room room = find_ring_room(perf->target->ranks_on_node);
    struct rlimit locked_limit = raise_locked_limit();
    bool is_open;

    perf->ring_sizes = plan_rings(&room, perf->target->cpus.count);
    do {
        close_all(perf);
        perf->rings_do_not_fit = false;
        perf->engine.ring_size = perf->ring_sizes.samples;
        perf->engine.stack_copy_size = stack_copy_size(perf->events, perf->ring_sizes.samples);
        is_open = target_each_subject(perf->target, open_subject, perf, error);
    } while (!is_open && perf->rings_do_not_fit && shrink_rings(&room, &perf->ring_sizes));
    setrlimit(RLIMIT_MEMLOCK, &locked_limit);
    return is_open;
}

struct engine *perf_engine_create(const struct target *target, const event_list *events,
                                  bool *rings_do_not_fit, struct error *error)
{
    struct perf_engine *perf = allocate(1, sizeof *perf);
    bool sees_kernel = target->may_see_kernel && !events->items[0].user_only;

    perf->target = target;
    perf->reaches_unwanted_children = target_reaches_unwanted_children(target);
    perf->events = events;
    perf->clock_offset_ns = (uint64_t)monotonic_clock_offset();
    perf->engine.name = "perf";
    perf->engine.source = (struct source){
        .sees = {.kernel = sees_kernel,
                 .context_switches = needs_switch_records(target, sees_kernel),
                 .steady_timer = true},
        .gather = gather,
        .drain = drain,
        .end_round = end_round,
        .destroy = destroy,
        .find_mappings = find_mappings,
        .read_cpu_time =
            target_follows_tasks(target) && !perf->reaches_unwanted_children ? read_cpu_time : NULL,
        .stop = stop,
    };
    vector_resize(&perf->rings, target->cpus.count * RING_ROLE_COUNT);
    if (open_with_largest_rings(perf, error)) {
        /* The clocks of threads that are there already must be read at once. */
        perf->engine.source.next_round_ns =
            now() + (target->kind == TARGET_PROCESSES ? 0 : longest_sleep_ns(perf));
        return &perf->engine;
    }
    *rings_do_not_fit = perf->rings_do_not_fit;
    engine_destroy(&perf->engine);
    return NULL;
}
