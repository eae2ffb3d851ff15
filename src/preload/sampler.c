#include "preload/library.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The calling thread's user time, which moves only at the ticks that find it in user mode. */
#define USER_TIME_CLOCK ((clockid_t)-3)
#define NAME_INTERVAL 16

/* Mapping a perf event keeps it alive once its descriptor is closed. Each overflow writes one
 * record to its ring, over the oldest. */
struct counter {
    struct perf_event_mmap_page *ring;
    uint64_t seen;
    int former_descriptor;
};

/* Each thread's timer, plus one, where another thread can find it. */
static atomic_int listed_timers[4096];

static void list_timer(void)
{
    self.timer_entry = NULL;
    for (size_t i = 0; i < COUNT_OF(listed_timers) && !self.timer_entry; i++) {
        atomic_int *entry = &listed_timers[((size_t)self.tid + i) % COUNT_OF(listed_timers)];
        if (!*entry && atomic_compare_exchange_strong(entry, &(int){0}, self.timer + 1))
            self.timer_entry = entry;
    }
}

void stop_all_timers(void)
{
    for (size_t i = 0; i < COUNT_OF(listed_timers); i++) {
        if (listed_timers[i])
            syscall(SYS_timer_delete, listed_timers[i] - 1);
    }
}

static size_t ring_mapping_size(void)
{
    return 2 * (size_t)getpagesize();
}

static size_t counters_size(void)
{
    return process.channel->counter_count * sizeof *self.counters;
}

static bool start_timer(uint64_t first_expiry)
{
    uint64_t period = process.channel->cpu_period;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = timer_signal(),
                             .sigev_value.sival_ptr = &process,
                             ._sigev_un._tid = self.tid};
    struct itimerspec times = {
        {(time_t)(period / NANOSECONDS), (long)(period % NANOSECONDS)},
        {(time_t)(first_expiry / NANOSECONDS), (long)(first_expiry % NANOSECONDS)}};

    if (syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &self.timer) != 0)
        return false;
    list_timer();
    self.timer_signal = event.sigev_signo;
    return syscall(SYS_timer_settime, self.timer, 0, &times, NULL) == 0;
}

static void stop_timer(void)
{
    if (self.timer_signal) {
        self.timer_signal = 0;
        if (self.timer_entry)
            *self.timer_entry = 0;
        syscall(SYS_timer_delete, self.timer);
    }
}

static bool start_counter(struct counter *counter, struct perf_event_attr attribute)
{
    struct f_owner_ex owner = {F_OWNER_TID, self.tid};
    int event = (int)syscall(SYS_perf_event_open, &attribute, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

    if (event < 0)
        return false;
    void *ring = mmap(NULL, ring_mapping_size(), PROT_READ, MAP_SHARED, event, 0);
    *counter = (struct counter){ring == MAP_FAILED ? NULL : ring, 0, event};
    bool is_running = counter->ring && fcntl(event, F_SETOWN_EX, &owner) == 0 &&
                      fcntl(event, F_SETSIG, counter_signal()) == 0 &&
                      fcntl(event, F_SETFL, O_ASYNC) == 0 &&
                      ioctl(event, PERF_EVENT_IOC_ENABLE, 0) == 0;
    syscall(SYS_close, event);
    return is_running;
}

static bool start_counters(void)
{
    void *counters =
        mmap(NULL, counters_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool all_started = counters != MAP_FAILED;

    self.counters = all_started ? counters : NULL;
    for (uint32_t i = 0; self.counters && i < process.channel->counter_count; i++)
        all_started &= start_counter(&self.counters[i], process.channel->counters[i].attribute);
    return all_started;
}

static void release_counters(bool rings_are_mapped)
{
    struct counter *counters = self.counters;

    self.counters = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    for (uint32_t i = 0; counters && rings_are_mapped && i < process.channel->counter_count; i++) {
        if (counters[i].ring)
            munmap(counters[i].ring, ring_mapping_size());
    }
    if (counters)
        munmap(counters, counters_size());
}

void start_sampling(void)
{
    struct channel *channel = process.channel;

    self.sample_count = 0;
    self.sampled_until = read_clock(CLOCK_THREAD_CPUTIME_ID);
    self.user_time = read_clock(USER_TIME_CLOCK);
    /* A timer that is due at once fires at the first tick that finds the thread running, which
     * gives even the shortest thread its fair chance. It must not be due before it is set, or it
     * fires now. */
    const uint64_t almost_at_once = 5000;
    bool has_timer = !channel->cpu_period || start_timer(almost_at_once);
    if (!has_timer || (channel->counter_count && !start_counters()))
        atomic_fetch_add(&channel->failed_threads, 1);
}

void stop_sampling(void)
{
    stop_timer();
    release_counters(true);
}

void forget_sampling(void)
{
    self.timer_signal = 0;
    for (size_t i = 0; i < COUNT_OF(listed_timers); i++) {
        if (listed_timers[i])
            listed_timers[i] = 0;
    }
    release_counters(false);
}

bool is_sampling_signal(const siginfo_t *info)
{
    if (info->si_code == SI_TIMER)
        return info->si_value.sival_ptr == &process;
    if (info->si_code != POLL_IN || !process.channel || !process.channel->counter_count)
        return false;
    for (uint32_t i = 0; self.counters && i < process.channel->counter_count; i++) {
        if (self.counters[i].former_descriptor == info->si_fd)
            return true;
    }
    return !self.counters; /* a late one, after the counters were stopped */
}

static void send_sample(struct message *message)
{
    if (self.sample_count++ % NAME_INTERVAL == 0)
        syscall(SYS_prctl, PR_GET_NAME, message->name);
    message_send(message);
}

static void sample_cpu_time(const ucontext_t *context)
{
    uint64_t cpu_time = read_clock(CLOCK_THREAD_CPUTIME_ID);
    uint64_t user_time = read_clock(USER_TIME_CLOCK);
    struct message *message =
        process.is_paused ? message_begin(MESSAGE_TIMES, 0) : snapshot(context);

    if (message) {
        message->cpu_time = cpu_time;
        message->weight = cpu_time - self.sampled_until;
        message->in_kernel = user_time == self.user_time || was_in_system_call(context);
        message->is_first = self.sample_count == 0;
        send_sample(message);
    }
    self.sampled_until = cpu_time;
    self.user_time = user_time;
    if (self.timer_signal != timer_signal()) {
        stop_timer();
        start_timer(process.channel->cpu_period);
    }
}

static uint64_t events_since_last_look(struct counter *counter,
                                       const struct perf_event_attr *attribute)
{
    const unsigned char *data = (const unsigned char *)counter->ring + counter->ring->data_offset;
    uint64_t size = counter->ring->data_size;
    uint64_t head = __atomic_load_n(&counter->ring->data_head, __ATOMIC_ACQUIRE);
    uint64_t events = 0;

    for (uint64_t at = counter->seen; at < head && head - at <= size;) {
        const struct perf_event_header *header = (const void *)(data + at % size);
        const uint64_t *period = (const void *)(data + (at + sizeof *header) % size);
        if (header->type == PERF_RECORD_SAMPLE)
            events += attribute->freq ? *period : attribute->sample_period;
        at += header->size ? header->size : size;
    }
    counter->seen = head;
    /* Under multiplexing, make up for the time without a counter. */
    uint64_t enabled = counter->ring->time_enabled;
    uint64_t running = counter->ring->time_running;
    return running && running < enabled && !process.channel->has_several_core_types
               ? (uint64_t)((double)events * (double)enabled / (double)running)
               : events;
}

/* Signals of one number merge, so each is a reason to look at every counter. */
static void sample_counters(const ucontext_t *context)
{
    const struct channel *channel = process.channel;

    for (uint32_t i = 0; i < channel->counter_count; i++) {
        struct counter *counter = &self.counters[i];
        uint64_t events =
            counter->ring ? events_since_last_look(counter, &channel->counters[i].attribute) : 0;
        struct message *message = events && !process.is_paused ? snapshot(context) : NULL;
        if (message) {
            message->event = channel->counters[i].event;
            message->weight = events;
            send_sample(message);
            /* What the handler itself caused is not the program's. */
            events_since_last_look(counter, &channel->counters[i].attribute);
        }
    }
}

void take_samples(const siginfo_t *info, const ucontext_t *context)
{
    if (!process.channel || !self.tid)
        return;
    if (process.channel->is_closed) {
        stop_timer();
        return;
    }
    if (self.counters)
        sample_counters(context);
    if (info->si_code == SI_TIMER && self.timer_signal)
        sample_cpu_time(context);
}
