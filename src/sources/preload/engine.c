#include "sources/preload/engine.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/order.h"
#include "sources/preload/decoder.h"
#include "sources/preload/senders.h"
#include "target/machine.h"
#include "target/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BUSY_SLEEP (10 * MILLISECOND)
#define IDLE_SLEEP (40 * MILLISECOND)
#define RECLAIM_INTERVAL SECOND
#define SHORTEST_HARDWARE_PERIOD 10000

struct ready_message {
    uint64_t time;
    uint32_t block;
};

struct preload_engine {
    struct engine engine;
    int descriptor;
    struct channel *channel;
    char *channel_path;
    VECTOR(struct ready_message) ready; /* of this round, oldest first */
    size_t next_ready;
    struct map maps_were_read; /* in this drain */
    uint32_t lost_samples;
    uint32_t lost_messages;
    uint64_t next_reclaim;
    struct preload_decoder decoder;
    struct preload_senders senders;
};

static uint32_t blocks_in_use(const struct channel *channel)
{
    uint32_t used = channel->blocks_ever_used;

    return MIN(used, CHANNEL_BLOCKS);
}

static bool is_ready(const struct channel *channel, uint32_t block)
{
    return atomic_load_explicit(&channel->owners[block], memory_order_acquire) & BLOCK_READY;
}

static void deliver_loss(uint32_t *delivered, uint32_t total, bool has_mappings, uint64_t time,
                         const struct sink *sink)
{
    struct record record = {.kind = RECORD_LOSS, .time = time};

    record.loss.count = total - *delivered;
    record.loss.kind = has_mappings ? LOSS_MAPPINGS : LOSS_SAMPLES;
    *delivered = total;
    if (record.loss.count)
        deliver(sink, &record);
}

/* Frees the blocks of senders that were killed while they wrote. */
static void reclaim(struct channel *channel)
{
    for (uint32_t block = 0; block < blocks_in_use(channel); block++) {
        struct checked_message checked;
        unsigned owner = channel->owners[block];
        if (owner && !(owner & BLOCK_READY) && kill((pid_t)owner, 0) != 0 && errno == ESRCH)
            atomic_compare_exchange_strong(&channel->owners[block], &owner, 0);
        if (is_ready(channel, block) && check_message(channel, block, &checked))
            block += checked.header.blocks - 1;
    }
}

static void collect(struct preload_engine *preload, uint64_t until)
{
    const struct channel *channel = preload->channel;

    preload->ready.count = 0;
    for (uint32_t block = 0; block < blocks_in_use(channel); block++) {
        if (!is_ready(channel, block))
            continue;
        uint64_t time = ((const struct message *)channel->blocks[block])->time;
        /* A time namespace can put a program's clock ahead of ours. */
        if (time <= until || time > now())
            vector_push(&preload->ready, {MIN(time, until), block});
    }
    vector_sort_by_key(&preload->ready);
}

static void deliver_unless_foreign(struct preload_engine *preload,
                                   const struct checked_message *checked, const struct sink *sink)
{
    const struct message *message = &checked->header;
    enum sender sender =
        preload_senders_check(&preload->senders, (pid_t)message->pid, (pid_t)message->tid);

    if (sender != SENDER_STRANGER)
        deliver_message(&preload->decoder, checked, sink);
    if (sender == SENDER_GONE)
        deliver(sink, &(struct record){.kind = RECORD_ABSENCE,
                                       .pid = message->pid,
                                       .tid = message->tid,
                                       .time = message->time});
}

static uint64_t next_record_time(const struct preload_engine *preload)
{
    return preload->next_ready < preload->ready.count
               ? preload->ready.items[preload->next_ready].time
               : NO_RECORD;
}

static uint64_t gather(struct source *source, uint64_t until_ns)
{
    struct preload_engine *preload = (struct preload_engine *)source;

    preload->engine.target_has_ended = preload->channel->root_has_ended;
    collect(preload, until_ns);
    preload->next_ready = 0;
    map_deinit(&preload->maps_were_read);
    return next_record_time(preload);
}

static uint64_t drain(struct source *source, uint64_t until_ns, const struct sink *sink)
{
    struct preload_engine *preload = (struct preload_engine *)source;
    struct channel *channel = preload->channel;

    while (next_record_time(preload) <= until_ns) {
        const struct ready_message *ready = &preload->ready.items[preload->next_ready++];
        struct checked_message checked;
        bool is_sound = check_message(channel, ready->block, &checked);
        checked.header.time = ready->time;
        /* No thread is older than the clock. */
        checked.header.cpu_time = MIN(checked.header.cpu_time, until_ns);
        checked.header.runnable_time = MIN(checked.header.runnable_time, until_ns);
        if (is_sound)
            deliver_unless_foreign(preload, &checked, sink);
        for (uint32_t i = 0; i < checked.header.blocks; i++)
            atomic_store_explicit(&channel->owners[ready->block + i], 0, memory_order_release);
    }
    return next_record_time(preload);
}

static void end_round(struct source *source, uint64_t until, const struct sink *sink)
{
    struct preload_engine *preload = (struct preload_engine *)source;
    struct channel *channel = preload->channel;

    /* Using the same few blocks again keeps them in the cache, and mapped in every sender. */
    uint32_t next = MIN(channel->next_block, CHANNEL_BLOCKS);
    uint32_t free_blocks = 0;
    while (free_blocks < next && !channel->owners[free_blocks])
        free_blocks++;
    if (free_blocks * 2 >= next || next >= CHANNEL_SAMPLE_BLOCKS / 2)
        channel->next_block = 0;

    deliver_loss(&preload->lost_samples, channel->lost_samples, false, until, sink);
    deliver_loss(&preload->lost_messages, channel->lost_messages, true, until, sink);
    source->next_round_ns = until + (preload->ready.count ? BUSY_SLEEP : IDLE_SLEEP);
    if (next > CHANNEL_SAMPLE_BLOCKS / 8)
        source->next_round_ns = until + MILLISECOND;
    if (until >= preload->next_reclaim) {
        reclaim(channel);
        preload_senders_expire(&preload->senders);
        preload->next_reclaim = until + RECLAIM_INTERVAL;
    }
    if (source->is_stopped)
        preload->engine.unsampled_programs =
            channel->failed_threads + preload_decoder_unseen_programs(&preload->decoder);
}

static bool find_next_maps(const struct channel *channel, uint32_t pid,
                           struct checked_message *next)
{
    bool found = false;

    for (uint32_t block = 0; block < blocks_in_use(channel); block++) {
        struct checked_message checked;
        if (channel->owners[block] != (pid | BLOCK_READY) ||
            !check_message(channel, block, &checked))
            continue;
        bool has_maps =
            checked.header.kind == MESSAGE_MAPS || checked.header.kind == MESSAGE_PROGRAM;
        if (has_maps && (!found || checked.header.time < next->header.time)) {
            *next = checked;
            found = true;
        }
    }
    return found;
}

/* The library sends its maps before it unloads anything. So the next maps in the channel still have
 * the code in question; and if there are none even after the live ones were read, those have it. */
static void find_mappings(struct source *source, uint32_t pid, uint32_t tid,
                          const struct sink *sink)
{
    struct preload_engine *preload = (struct preload_engine *)source;
    struct record model = {.pid = pid, .tid = tid, .time = now(), .mapping.only_if_unmapped = true};
    AUTO_VECTOR char_vector live = {0};
    struct checked_message next;

    if (!find_next_maps(preload->channel, pid, &next) && !map_get(&preload->maps_were_read, pid)) {
        map_put(&preload->maps_were_read, pid, true);
        if (!procfs_read((pid_t)tid, "maps", &live) || !live.count)
            procfs_read((pid_t)pid, "maps", &live);
    }
    if (find_next_maps(preload->channel, pid, &next)) {
        next.header.pid = pid;
        next.header.tid = tid;
        if (next.header.kind == MESSAGE_MAPS)
            deliver_maps_part(&next, true, sink);
    } else if (live.count) {
        deliver_maps(live.items, &model, sink);
    }
}

static void destroy(struct source *source)
{
    struct preload_engine *preload = (struct preload_engine *)source;

    if (preload->channel) {
        preload->channel->is_closed = true;
        syscall(SYS_futex, &preload->channel->is_closed, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
        munmap(preload->channel, sizeof *preload->channel);
    }
    close_descriptor(&preload->descriptor);
    engine_deinit(&preload->engine);
    vector_deinit(&preload->ready);
    preload_decoder_deinit(&preload->decoder);
    preload_senders_deinit(&preload->senders);
    map_deinit(&preload->maps_were_read);
    free(preload->channel_path);
    free(preload);
}

static bool add_counter(struct channel *channel, const struct event *event, uint32_t index,
                        struct error *error)
{
    const struct target own = {.kind = TARGET_MACHINE};
    struct perf_event_attr attribute;
    struct error cause;

    if (probe_perf(&cause, NULL) == PERF_DENIED)
        return fail(error, "%s needs perf events, and %s; CPUTIME and --wall work without them",
                    event->name, cause.message);
    /* A signal for an event in the kernel could cut a system call short. */
    if (event->needs_kernel || event->kernel_only)
        return fail(
            error,
            "%s happens in the kernel, where the preload engine cannot sample; use --engine perf",
            event->name);
    /* The handler's own events would raise the next signal before the program could go on. */
    if (event->codes[0].type != PERF_TYPE_SOFTWARE &&
        event->codes[0].type != PERF_TYPE_BREAKPOINT && event->period &&
        event->period < SHORTEST_HARDWARE_PERIOD)
        return fail(error, "under the preload engine the period of %s must be at least %d",
                    event->name, SHORTEST_HARDWARE_PERIOD);
    for (size_t i = 0; i < event->code_count && channel->counter_count < CHANNEL_MAX_COUNTERS;
         i++) {
        target_attribute(&own, event, &event->codes[i], &attribute, error);
        attribute.freq = event->rate != 0;
        attribute.sample_period = event->rate ? event->rate : event->period;
        /* A pending signal makes the kernel abandon some page faults, so the retry must raise none.
         */
        if (attribute.type == PERF_TYPE_SOFTWARE && attribute.config == PERF_COUNT_SW_PAGE_FAULTS)
            attribute.sample_period = MAX(attribute.sample_period, 2);
        attribute.sample_type = event->rate ? PERF_SAMPLE_PERIOD : 0;
        AUTO_CLOSE int trial = target_open_event(&own, (struct subject){0}, -1, -1, &attribute,
                                                 event->precision == BEST_PRECISION);
        if (trial < 0)
            return explain_open_failure(&(struct target){.kind = TARGET_COMMAND}, event, errno,
                                        error);
        channel->has_several_core_types |= i > 0;
        channel->counters[channel->counter_count++] = (struct channel_counter){attribute, index};
    }
    return true;
}

static bool open_channel(struct preload_engine *preload, const struct preload_options *options,
                         struct error *error)
{
    void *memory = MAP_FAILED;
    struct stat status;

    preload->descriptor = memfd_create("sonde", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (preload->descriptor >= 0 && ftruncate(preload->descriptor, sizeof(struct channel)) == 0 &&
        fcntl(preload->descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
        fstat(preload->descriptor, &status) == 0)
        memory = mmap(NULL, sizeof(struct channel), PROT_READ | PROT_WRITE, MAP_SHARED,
                      preload->descriptor, 0);
    if (memory == MAP_FAILED)
        return fail(error, "cannot make %zu MiB of shared memory: %s", sizeof(struct channel) / MIB,
                    strerror(errno));

    struct channel *channel = preload->channel = memory;
    channel->magic = CHANNEL_MAGIC;
    channel->recorder_pid = getpid();
    channel->root_pid = (int32_t)options->target->pids.items[0];
    channel->pid_namespace = own_pid_namespace();
    preload->senders.root = channel->root_pid;
    preload->senders.channel_inode = status.st_ino;
    channel->follows_children = !options->target->without_children;
    channel->is_detached = !options->library;
    channel->starts_paused = options->starts_paused;
    vector_each (event, options->events) {
        if (event->kind == EVENT_CPU_TIME)
            channel->cpu_period = event->period * MICROSECOND;
        else if (!add_counter(channel, event, (uint32_t)(event - options->events->items), error))
            return false;
    }
    return true;
}

char *preload_setting(const char *library)
{
    const char *others = getenv("LD_PRELOAD");

    return format_text("LD_PRELOAD=%s%s%s", library, others && *others ? ":" : "",
                       others ? others : "");
}

struct engine *preload_engine_create(const struct preload_options *options, struct error *error)
{
    struct preload_engine *preload = allocate(1, sizeof *preload);
    struct engine *engine = &preload->engine;
    const char *sanitizer_options = getenv("ASAN_OPTIONS");

    engine->name = "preload";
    engine->source = (struct source){
        .sees = {.tick_ns = kernel_tick()},
        .next_round_ns = now() + BUSY_SLEEP,
        .gather = gather,
        .drain = drain,
        .end_round = end_round,
        .destroy = destroy,
        .find_mappings = find_mappings,
    };
    if (!open_channel(preload, options, error)) {
        engine_destroy(engine);
        return NULL;
    }
    preload->channel_path = format_text("/proc/%d/fd/%d", getpid(), preload->descriptor);
    preload_decoder_expect_program(&preload->decoder, options->target->pids.items[0]);
    if (options->library) {
        vector_push(&engine->settings, preload_setting(options->library));
        vector_push(&engine->settings, format_text(CHANNEL_VARIABLE "=%s", preload->channel_path));
        /* AddressSanitizer wants to be the first library, for the sake of functions that we do not
         * wrap. */
        vector_push(&engine->settings, format_text("ASAN_OPTIONS=verify_asan_link_order=0:%s",
                                                   sanitizer_options ? sanitizer_options : ""));
    }
    return engine;
}

const char *preload_engine_channel(const struct engine *engine)
{
    return ((const struct preload_engine *)engine)->channel_path;
}

bool preload_engine_outcome(const struct engine *engine, struct rusage *usage, int *wait_status)
{
    const struct channel *channel = ((const struct preload_engine *)engine)->channel;

    if (!channel->root_has_ended)
        return false;
    timeradd(&channel->root_usage[0].ru_utime, &channel->root_usage[1].ru_utime, &usage->ru_utime);
    timeradd(&channel->root_usage[0].ru_stime, &channel->root_usage[1].ru_stime, &usage->ru_stime);
    *wait_status = channel->root_status;
    return true;
}
