/* Each thread's CPU timer and counters, and the samples that their signals call for. */
#include "preload/library.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* A timer that is due this soon fires at the next tick that finds the thread running, which gives
 * even the shortest thread its fair chance. It must not be due before it is set, or it fires now.
 */
#define NEXT_TICK_NS 5000
/* A thread can also be renamed through /proc, so one sample in this many has its name. */
#define NAME_INTERVAL 16
/* A copy of a deep stack stands for at least this much time for each byte. */
#define DEEP_STACK_SIZE ((size_t)512 << 10)
#define DEEP_STACK_NS_PER_BYTE 3

/* The linker's bounds of this library's code. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

/* By thread slot: its timer plus one, where another thread can find it. */
static atomic_int listed_timers[MOST_THREADS];
static atomic_uint listed_slots;

static void list_timer(void)
{
    raise_to(&listed_slots, self.slot + 1);
    listed_timers[self.slot] = self.timer + 1;
}

void stop_all_timers(void)
{
    for (size_t i = 0; i < listed_slots; i++) {
        if (listed_timers[i])
            system_call(SYS_timer_delete, listed_timers[i] - 1);
    }
    stop_all_thread_clocks();
}

static size_t ring_mapping_size(void)
{
    return 2 * (size_t)getpagesize();
}

static size_t counters_size(void)
{
    return process.channel->counter_count * sizeof *self.counters;
}

static struct timespec timespec_of(uint64_t time_ns)
{
    return (struct timespec){.tv_sec = (time_t)(time_ns / SECOND_NS),
                             .tv_nsec = (long)(time_ns % SECOND_NS)};
}

/* Beside perf, the timer is there to look at every tick. */
static uint64_t timer_period_ns(void)
{
    return is_beside_perf() ? NEXT_TICK_NS : process.channel->cpu_period_ns;
}

static bool start_timer(uint64_t first_expiry_ns)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = timer_signal(),
                             .sigev_value.sival_ptr = &process,
                             ._sigev_un._tid = self.tid};
    struct itimerspec times = {.it_interval = timespec_of(timer_period_ns()),
                               .it_value = timespec_of(first_expiry_ns)};
    clockid_t clock =
        process.channel->times_only_user_mode ? USER_TIME_CLOCK : CLOCK_THREAD_CPUTIME_ID;

    if (system_call(SYS_timer_create, clock, &event, &self.timer) != 0)
        return false;
    list_timer();
    self.timer_signal = event.sigev_signo;
    return system_call(SYS_timer_settime, self.timer, 0, &times, NULL) == 0;
}

static void stop_timer(void)
{
    if (self.timer_signal) {
        self.timer_signal = 0;
        listed_timers[self.slot] = 0;
        system_call(SYS_timer_delete, self.timer);
    }
}

void move_timer(void)
{
    /* The handler would move it too. */
    uint64_t mask = change_real_mask(SIG_SETMASK, UINT64_MAX);

    if (self.timer_signal && self.timer_signal != timer_signal()) {
        stop_timer();
        stop_thread_clock();
        start_timer(timer_period_ns());
    }
    change_real_mask(SIG_SETMASK, mask);
}

bool start_counter(struct counter *counter, struct perf_event_attr attribute)
{
    struct f_owner_ex owner = {.type = F_OWNER_TID, .pid = self.tid};
    int event = (int)system_call(SYS_perf_event_open, &attribute, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

    if (event < 0)
        return false;
    *counter =
        (struct counter){.ring = map_memory(ring_mapping_size(), PROT_READ, MAP_SHARED, event),
                         .former_descriptor = event};
    bool is_running = counter->ring && system_call(SYS_fcntl, event, F_SETOWN_EX, &owner) == 0 &&
                      system_call(SYS_fcntl, event, F_SETSIG, counter_signal()) == 0 &&
                      system_call(SYS_fcntl, event, F_SETFL, O_ASYNC) == 0 &&
                      system_call(SYS_ioctl, event, PERF_EVENT_IOC_ENABLE, 0) == 0;
    system_call(SYS_close, event);
    return is_running;
}

void stop_counter(struct counter *counter)
{
    struct perf_event_mmap_page *ring = counter->ring;

    counter->ring = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    if (ring)
        system_call(SYS_munmap, ring, ring_mapping_size());
}

static bool start_counters(void)
{
    self.counters =
        map_memory(counters_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    bool all_started = self.counters != NULL;

    for (uint32_t i = 0; self.counters && i < process.channel->counter_count; i++)
        all_started &= start_counter(&self.counters[i], process.channel->counters[i].attribute);
    return all_started;
}

static void release_counters(bool rings_are_mapped)
{
    struct counter *counters = self.counters;

    self.counters = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    for (uint32_t i = 0; counters && rings_are_mapped && i < process.channel->counter_count; i++)
        stop_counter(&counters[i]);
    if (counters)
        system_call(SYS_munmap, counters, counters_size());
}

void start_sampling(void)
{
    struct channel *channel = process.channel;

    if (!process.takes_cpu_samples)
        return;
    self.sample_count = 0;
    self.deferred_ns = 0;
    self.sampled_until_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    self.user_time_ns = read_clock_ns(USER_TIME_CLOCK);
    bool has_timer = !channel->cpu_period_ns ||
                     (start_timer(NEXT_TICK_NS) && (!is_beside_perf() || start_thread_clock()));
    if (!has_timer || (channel->counter_count && !start_counters()))
        send_giving_up(SKIP_NO_TIMER);
}

void stop_sampling(void)
{
    stop_timer();
    stop_thread_clock();
    release_counters(true);
}

void forget_sampling(void)
{
    self.timer_signal = 0;
    for (size_t i = 0; i < listed_slots; i++)
        listed_timers[i] = 0;
    forget_thread_clocks();
    release_counters(false);
}

bool is_sampling_signal(const siginfo_t *info)
{
    if (info->si_code == SI_TIMER)
        return info->si_value.sival_ptr == &process;
    if (info->si_code == SI_QUEUE)
        return info->si_signo == ADOPTION_SIGNAL && info->si_value.sival_int == ADOPTION_VALUE;
    if (info->si_code != POLL_IN || !process.channel)
        return false;
    if (is_beside_perf())
        return info->si_signo == counter_signal() &&
               info->si_fd == self.clock.counter.former_descriptor;
    if (!process.channel->counter_count)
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
        system_call(SYS_prctl, PR_GET_NAME, message->name);
    message_send(message);
}

bool was_in_own_work(const ucontext_t *context)
{
    struct address_span code = {.low = (uintptr_t)__ehdr_start, .high = (uintptr_t)__etext};

    return self.is_in_own_work || span_contains(code, interrupted_pc(context));
}

/* A signal that was blocked for several ticks comes at the system call that unblocks it, which is
 * not where the time went. */
bool was_held_back(const ucontext_t *context, uint64_t user_time_ns)
{
    uint64_t longest_gap_ns = timer_period_ns() + 2 * process.channel->tick_ns;

    return user_time_ns - self.user_time_ns > longest_gap_ns && was_in_system_call(context);
}

bool tick_was_in_kernel(const ucontext_t *context, uint64_t user_time_ns)
{
    return !process.channel->times_only_user_mode &&
           (user_time_ns == self.user_time_ns || was_in_system_call(context));
}

uint64_t time_for_tick(uint64_t passed_ns, uint64_t user_time_ns)
{
    return process.channel->times_only_user_mode ? user_time_ns - self.user_time_ns : passed_ns;
}

bool is_worth_copying(const ucontext_t *context, uint64_t weight_ns)
{
    size_t stack_size = snapshot_size(context);

    return stack_size < DEEP_STACK_SIZE || weight_ns >= stack_size * DEEP_STACK_NS_PER_BYTE;
}

/* Copying a deep stack at every tick would fill the channel, so the time of several such ticks goes
 * to the last of them. */
uint64_t weigh_tick(const ucontext_t *context, uint64_t passed_ns)
{
    if (snapshot_size(context) < DEEP_STACK_SIZE)
        return passed_ns;
    self.deferred_ns += passed_ns;
    if (!is_worth_copying(context, self.deferred_ns))
        return 0;
    uint64_t weight_ns = self.deferred_ns;
    self.deferred_ns = 0;
    return weight_ns;
}

static void sample_cpu_time(const ucontext_t *context)
{
    uint64_t cpu_time_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t user_time_ns = read_clock_ns(USER_TIME_CLOCK);
    uint64_t passed_ns = time_for_tick(cpu_time_ns - self.sampled_until_ns, user_time_ns);
    size_t stack_size = snapshot_size(context);
    struct message *message = NULL;
    uint64_t weight_ns = 0;

    if (process.is_paused || was_in_own_work(context) || was_held_back(context, user_time_ns))
        message = message_begin(MESSAGE_TIMES, 0);
    else if ((weight_ns = weigh_tick(context, passed_ns)))
        message = snapshot(context);
    if (message) {
        message->cpu_time_ns = cpu_time_ns;
        if (weight_ns) {
            message->sample.weight = weight_ns;
            message->sample.in_kernel = tick_was_in_kernel(context, user_time_ns);
            message->sample.is_first = self.sample_count == 0;
        }
        send_sample(message);
    }
    /* A long copy is not the program's time. */
    self.sampled_until_ns =
        stack_size < DEEP_STACK_SIZE ? cpu_time_ns : read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    self.user_time_ns = user_time_ns;
}

uint64_t take_new_events(struct counter *counter, const struct perf_event_attr *attribute)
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
            counter->ring ? take_new_events(counter, &channel->counters[i].attribute) : 0;
        struct message *message =
            events && !process.is_paused && !was_in_own_work(context) ? snapshot(context) : NULL;
        if (message) {
            message->sample.event = channel->counters[i].event;
            message->sample.weight = events;
            send_sample(message);
            /* What the handler itself caused is not the program's. */
            take_new_events(counter, &channel->counters[i].attribute);
        }
    }
}

void take_samples(const siginfo_t *info, const ucontext_t *context)
{
    if (!process.channel || !self.tid)
        return;
    if (process.channel->is_closed) {
        stop_timer();
        stop_thread_clock();
        return;
    }
    if (self.counters)
        sample_counters(context);
    if (is_beside_perf())
        sample_user_time(context);
    if (info->si_code != SI_TIMER || !self.timer_signal)
        return;
    if (is_beside_perf())
        take_tick_beside_perf(context);
    else
        sample_cpu_time(context);
    if (self.timer_signal != timer_signal())
        move_timer();
}
