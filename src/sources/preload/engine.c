#include "sources/preload/engine.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/order.h"
#include "base/text.h"
#include "channel/system_call.h"
#include "sources/preload/decoder.h"
#include "sources/preload/search.h"
#include "target/machine.h"
#include "target/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FLOODED_SLEEP_NS MILLISECOND
#define BUSY_SLEEP_NS (10 * MILLISECOND)
#define IDLE_SLEEP_NS (40 * MILLISECOND)
#define RECLAIM_INTERVAL_NS SECOND
#define SHORTEST_HARDWARE_PERIOD 10000

struct ready_message {
    uint64_t time_ns;
    uint32_t block; /* within its pool */
    enum pool pool;
};

typedef VECTOR(struct ready_message) ready_list;

struct preload_engine {
    struct engine engine;
    int descriptor;
    struct channel *channel;
    char *channel_path;
    ready_list ready; /* of this round, oldest first */
    size_t next_ready;
    struct map maps_were_read;          /* by pid, in this round */
    struct map unnamed_code_was_sought; /* by pid, since the last reclaiming */
    uint32_t delivered_losses[TOPIC_COUNT];
    uint64_t next_reclaim_ns;
    struct preload_senders senders;
    struct message_reader reader;
    /* Without perf, these find out what it would have told. */
    struct roster roster;
    struct task_search search;
};

static uint32_t blocks_in_use(const struct channel *channel, enum pool pool)
{
    uint32_t used = channel->pools[pool].blocks_ever_used;

    return MIN(used, pool_shapes[pool].block_count);
}

static bool is_ready(const atomic_uint *owner)
{
    return atomic_load_explicit(owner, memory_order_acquire) & BLOCK_READY;
}

/* Frees the blocks of senders that were killed while they wrote. */
static void reclaim(struct channel *channel, enum pool pool)
{
    atomic_uint *owners = owners_of(channel, pool);

    for (uint32_t block = 0; block < blocks_in_use(channel, pool); block++) {
        struct checked_message checked;
        unsigned owner = owners[block];
        if (owner && !(owner & BLOCK_READY) && !task_exists((pid_t)owner))
            atomic_compare_exchange_strong(&owners[block], &owner, 0);
        if (is_ready(&owners[block]) && check_message(channel, pool, block, &checked))
            block += checked.header.block_count - 1;
    }
}

/* Adds a pool's ready messages up to a time: those of one process, or of all if `pid` is zero. */
static void collect(struct channel *channel, enum pool pool, uint32_t pid, uint64_t until_ns,
                    ready_list *ready)
{
    const atomic_uint *owners = owners_of(channel, pool);

    for (uint32_t block = 0, end = blocks_in_use(channel, pool); block < end; block++) {
        if (!is_ready(&owners[block]) || (pid && owners[block] != (pid | BLOCK_READY)))
            continue;
        uint64_t time_ns = message_at(channel, pool, block)->time_ns;
        /* A time namespace can put a program's clock ahead of ours. */
        if (time_ns <= until_ns || time_ns > now())
            vector_push(ready, {.time_ns = MIN(time_ns, until_ns), .block = block, .pool = pool});
    }
}

static void deliver_unless_foreign(struct preload_engine *preload,
                                   const struct checked_message *checked, const struct sink *sink)
{
    const struct message *message = &checked->header;
    enum sender sender =
        preload_senders_check(&preload->senders, (pid_t)message->pid, (pid_t)message->tid);

    if (sender == SENDER_STRANGER)
        return;
    if (preload->reader.take) {
        preload->reader.take(preload->reader.context, checked, sink);
        return;
    }
    deliver_message(&preload->roster, checked, sink);
    if (sender == SENDER_GONE)
        deliver(sink, &(struct record){.kind = RECORD_ABSENCE,
                                       .pid = message->pid,
                                       .tid = message->tid,
                                       .time_ns = message->time_ns});
}

static uint64_t next_record_time(const struct preload_engine *preload)
{
    return preload->next_ready < preload->ready.count
               ? preload->ready.items[preload->next_ready].time_ns
               : NO_RECORD;
}

static uint64_t gather(struct source *source, uint64_t until_ns)
{
    struct preload_engine *preload = (struct preload_engine *)source;

    preload->engine.target_has_ended = preload->channel->root_has_ended;
    preload->ready.count = 0;
    preload->next_ready = 0;
    for (enum pool pool = 0; pool < POOL_COUNT; pool++)
        collect(preload->channel, pool, 0, until_ns, &preload->ready);
    vector_sort_by_key(&preload->ready);
    map_deinit(&preload->maps_were_read);
    return next_record_time(preload);
}

static uint64_t drain(struct source *source, uint64_t until_ns, const struct sink *sink)
{
    struct preload_engine *preload = (struct preload_engine *)source;

    while (next_record_time(preload) <= until_ns) {
        const struct ready_message *ready = &preload->ready.items[preload->next_ready++];
        atomic_uint *owners = owners_of(preload->channel, ready->pool) + ready->block;
        struct checked_message checked;
        bool is_sound = check_message(preload->channel, ready->pool, ready->block, &checked);
        checked.header.time_ns = ready->time_ns;
        /* No thread is older than the clock. */
        checked.header.cpu_time_ns = MIN(checked.header.cpu_time_ns, until_ns);
        if (is_sound)
            deliver_unless_foreign(preload, &checked, sink);
        for (uint32_t i = 0; i < checked.header.block_count; i++)
            atomic_store_explicit(&owners[i], 0, memory_order_release);
    }
    return next_record_time(preload);
}

/* Using the same few blocks again keeps them in the cache, and mapped in every sender. True if the
 * pool is filling fast. */
static bool rewind_pool(struct channel *channel, enum pool pool)
{
    const atomic_uint *owners = owners_of(channel, pool);
    uint32_t hint = channel->pools[pool].next_block;
    uint32_t next = MIN(hint, pool_shapes[pool].block_count);
    uint32_t free_blocks = 0;

    while (free_blocks < next && !owners[free_blocks])
        free_blocks++;
    if (free_blocks * 2 >= next)
        channel->pools[pool].next_block = 0;
    return next > pool_shapes[pool].block_count / 8;
}

static void deliver_losses(struct preload_engine *preload, uint64_t time_ns,
                           const struct sink *sink)
{
    static const enum loss_kind kinds[TOPIC_COUNT] = {[TOPIC_SAMPLES] = LOSS_SAMPLES,
                                                      [TOPIC_TASKS] = LOSS_TASKS,
                                                      [TOPIC_MAPPINGS] = LOSS_MAPPINGS,
                                                      [TOPIC_CALLS] = LOSS_CALLS};

    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
        struct record record = {.kind = RECORD_LOSS, .time_ns = time_ns};
        uint32_t total = preload->channel->lost[topic];
        record.loss.kind = kinds[topic];
        record.loss.count = total - preload->delivered_losses[topic];
        preload->delivered_losses[topic] = total;
        if (record.loss.count)
            deliver(sink, &record);
    }
}

static void end_round(struct source *source, uint64_t round_ns, const struct sink *sink)
{
    struct preload_engine *preload = (struct preload_engine *)source;
    bool is_flooded = false;

    for (enum pool pool = 0; pool < POOL_COUNT; pool++)
        is_flooded |= rewind_pool(preload->channel, pool);
    deliver_losses(preload, round_ns, sink);
    preload_senders_end_round(&preload->senders);
    if (!preload->reader.take)
        task_search_scan(&preload->search, round_ns, sink);
    bool is_busy = preload->ready.count || preload->search.has_thread_to_adopt;
    source->next_round_ns = round_ns + (is_busy ? BUSY_SLEEP_NS : IDLE_SLEEP_NS);
    /* Perf's own rounds do for a channel that no process has used. */
    if (preload->reader.take && !preload->senders.members.count)
        source->next_round_ns = UINT64_MAX;
    if (is_flooded)
        source->next_round_ns = round_ns + FLOODED_SLEEP_NS;
    if (round_ns >= preload->next_reclaim_ns) {
        for (enum pool pool = 0; pool < POOL_COUNT; pool++)
            reclaim(preload->channel, pool);
        preload_senders_expire(&preload->senders);
        map_deinit(&preload->unnamed_code_was_sought);
        preload->next_reclaim_ns = round_ns + RECLAIM_INTERVAL_NS;
    }
    if (source->is_stopped)
        roster_finish(&preload->roster, round_ns);
}

/* What the messages that are still in the channel say about a process's code. */
enum outlook {
    OUTLOOK_UNCHANGED, /* nothing has been unloaded, so the live maps have all that it has now */
    OUTLOOK_LISTED,    /* they have a whole list, or the program is replaced */
    OUTLOOK_UNLOADING, /* they have all of its libraries, and one has gone since */
};

/* How many unloadings to look past, which keeps a search short while libraries come and go. */
#define MOST_UNLOADINGS_AHEAD 16

struct unloadings {
    struct message messages[MOST_UNLOADINGS_AHEAD];
    size_t count;
};

static bool takes_unloaded_place(const struct unloadings *unloadings, const struct message *loaded)
{
    for (size_t i = 0; i < unloadings->count; i++) {
        const struct message *gone = &unloadings->messages[i];
        if (loaded->code.start < gone->code.start + gone->code.size &&
            gone->code.start < loaded->code.start + loaded->code.size)
            return true;
    }
    return false;
}

/* The library tells of code before it unloads it. So a coming message has the code that is at an
 * address at the stream's present, unless something is unloaded from there first. A library that
 * one thread loads during another's dlclose is told of only after that unloading. */
static enum outlook deliver_coming_mappings(struct channel *channel, uint32_t pid, uint32_t tid,
                                            const struct sink *sink)
{
    AUTO_VECTOR ready_list coming = {0};
    struct unloadings unloadings = {0};

    collect(channel, POOL_EVENTS, pid, UINT64_MAX, &coming);
    collect(channel, POOL_MAPS, pid, UINT64_MAX, &coming);
    vector_sort_by_key(&coming);
    vector_each (ready, &coming) {
        struct checked_message checked;
        if (!check_message(channel, ready->pool, ready->block, &checked))
            continue;
        enum message_kind kind = checked.header.kind;
        checked.header.pid = pid;
        checked.header.tid = tid;
        bool is_list = kind == MESSAGE_MAPS || kind == MESSAGE_PROGRAM;
        if (unloadings.count == MOST_UNLOADINGS_AHEAD || (is_list && unloadings.count))
            break;
        if (kind == MESSAGE_MAPS ||
            (kind == MESSAGE_LOADED && !takes_unloaded_place(&unloadings, &checked.header)))
            deliver_mappings(&checked, true, sink);
        if (is_list)
            return OUTLOOK_LISTED;
        if (kind == MESSAGE_UNLOADED)
            unloadings.messages[unloadings.count++] = checked.header;
    }
    return unloadings.count ? OUTLOOK_UNLOADING : OUTLOOK_UNCHANGED;
}

static void pass_on_unless_library(void *context, const struct record *record)
{
    if (!strstr(record->mapping.path, ".so"))
        deliver(context, record);
}

static bool is_first_time(struct map *done, uint32_t pid)
{
    bool is_first = !map_get(done, pid);

    map_put(done, pid, true);
    return is_first;
}

static void find_mappings(struct source *source, uint32_t pid, uint32_t tid,
                          const struct sink *sink)
{
    struct preload_engine *preload = (struct preload_engine *)source;
    struct record model = {
        .pid = pid, .tid = tid, .time_ns = now(), .mapping.only_if_unmapped = true};
    const struct sink without_libraries = {.deliver = pass_on_unless_library,
                                           .context = (void *)sink};
    AUTO_VECTOR char_vector live = {0};
    enum outlook outlook = deliver_coming_mappings(preload->channel, pid, tid, sink);

    /* While libraries come and go, a JIT compiler's code is still only in the live maps. */
    if (outlook == OUTLOOK_LISTED ||
        !is_first_time(outlook == OUTLOOK_UNLOADING ? &preload->unnamed_code_was_sought
                                                    : &preload->maps_were_read,
                       pid))
        return;
    procfs_read_maps((pid_t)pid, (pid_t)tid, &live);
    /* Something may have been unloaded just before they were read. */
    outlook = deliver_coming_mappings(preload->channel, pid, tid, sink);
    if (live.count && outlook != OUTLOOK_LISTED)
        deliver_maps(live.items, &model, outlook == OUTLOOK_UNLOADING ? &without_libraries : sink);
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
    roster_deinit(&preload->roster);
    preload_senders_deinit(&preload->senders);
    map_deinit(&preload->maps_were_read);
    map_deinit(&preload->unnamed_code_was_sought);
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
        channel->counters[channel->counter_count++] =
            (struct channel_counter){.attribute = attribute, .event = index};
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
    channel->tracer_pid = (int32_t)procfs_status_number(getpid(), "TracerPid");
    channel->tick_ns = preload->engine.source.sees.tick_ns;
    channel->times_only_user_mode = cpu_timers_interrupt_calls();
    channel->pid_namespace = own_pid_namespace();
    preload->senders.root = channel->root_pid;
    preload->senders.channel_inode = status.st_ino;
    channel->follows_children = !options->target->without_children;
    channel->is_detached = options->is_detached;
    channel->role = options->role;
    channel->starts_paused = options->starts_paused;
    vector_each (event, options->events) {
        uint32_t index = (uint32_t)(event - options->events->items);
        if (event->kind == EVENT_CPU_TIME) {
            channel->cpu_period_ns = event->period * MICROSECOND;
            channel->cpu_event = index;
        } else if (options->role == LIBRARY_ALONE && !add_counter(channel, event, index, error)) {
            return false;
        }
    }
    return true;
}

static void expect_root(struct roster *roster, const struct preload_options *options)
{
    struct roster_process *root = roster_add(roster, options->target->pids.items[0], 0, 0, NULL);

    root->state = PROCESS_STARTING;
    snprintf(root->name, sizeof root->name, "%s",
             options->command ? base_name(options->command[0]) : "the command");
}

char *preload_setting(const char *library, char *const *command)
{
    const char *others = getenv(PRELOAD_VARIABLE);
    struct loadability check = check_command(command[0], getenv("PATH"), command);
    char *setting = allocate(preload_setting_size(others, check.runtime, library), 1);
    write_preload_setting(setting, others, check.runtime, library);
    return setting;
}

struct engine *preload_engine_create(const struct preload_options *options, struct error *error)
{
    struct preload_engine *preload = allocate(1, sizeof *preload);
    struct engine *engine = &preload->engine;

    engine->name = "preload";
    engine->source = (struct source){
        .sees = {.tick_ns = kernel_tick()},
        .next_round_ns = now() + BUSY_SLEEP_NS,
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
    preload->roster.engine = engine;
    preload->search = (struct task_search){.roster = &preload->roster,
                                           .senders = &preload->senders,
                                           .follows_children = preload->channel->follows_children};
    preload->reader = options->reader;
    if (options->role == LIBRARY_ALONE)
        expect_root(&preload->roster, options);
    if (options->library) {
        vector_push(&engine->settings, preload_setting(options->library, options->command));
        vector_push(&engine->settings, format_text(CHANNEL_VARIABLE "=%s", preload->channel_path));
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
