/* Samples a thread's CPU time beside perf, in two parts.
 *
 * User time: a perf event of the thread's own raises a signal at the end of each period that ends
 * in user mode. It keeps its own time, so it runs at any rate, and it never cuts a system call
 * short. Without it, perf's own samples of the thread stand.
 *
 * System time: only the kernel's ticks can find a thread in the kernel for an ordinary user. The
 * CPU timer fires at each tick, and those that did say which call the thread was in. */
#include "preload/library.h"

/* A tick that comes this soon after a sample, at the same place, found the kernel at work on our
 * own signal. */
#define OWN_SIGNAL_NS 200000

/* Each clock takes a mapping and two pages of locked memory, of which a process has only so many.
 * Of a crowd of threads, only those that are seen to run get one. */
#define MOST_CLOCKS_AT_BIRTH 64
#define MOST_CLOCKS 4096

/* By thread slot, where another thread can find them. */
static struct perf_event_mmap_page *_Atomic listed_rings[MOST_CLOCKS];
static atomic_uint listed_slots;

static void send_plain(enum message_kind kind)
{
    message_send(message_begin(kind, 0));
}

static bool open_clock(void)
{
    struct counter *counter = &self.clock.counter;
    struct perf_event_attr attribute = {.size = sizeof attribute,
                                        .type = PERF_TYPE_SOFTWARE,
                                        .config = PERF_COUNT_SW_TASK_CLOCK,
                                        .sample_period = process.channel->cpu_period_ns,
                                        .disabled = true,
                                        .exclude_kernel = true,
                                        .exclude_hv = true};

    /* The program has a use for the only signal that an event may raise. */
    if (timer_signal() != counter_signal() || self.slot >= MOST_CLOCKS)
        return true;
    if (!start_counter(counter, attribute)) {
        stop_counter(counter);
        return false;
    }
    raise_to(&listed_slots, self.slot + 1);
    listed_rings[self.slot] = counter->ring;
    send_plain(MESSAGE_SAMPLING);
    return true;
}

bool start_thread_clock(void)
{
    self.clock.awaits_tick = self.slot >= MOST_CLOCKS_AT_BIRTH;
    return self.clock.awaits_tick || open_clock();
}

static void start_at_first_tick(void)
{
    self.clock.awaits_tick = false;
    self.sampled_until_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!open_clock())
        send_giving_up(SKIP_NO_TIMER);
}

void stop_thread_clock(void)
{
    self.clock.awaits_tick = false;
    if (!self.clock.counter.ring)
        return;
    /* Whoever takes it from the list unmaps it. */
    struct counter stopped = {.ring = atomic_exchange(&listed_rings[self.slot], NULL)};
    self.clock.counter.ring = NULL;
    stop_counter(&stopped);
    send_plain(MESSAGE_HANDING_BACK);
}

void stop_all_thread_clocks(void)
{
    for (size_t i = 0; i < listed_slots; i++)
        stop_counter(&(struct counter){.ring = atomic_exchange(&listed_rings[i], NULL)});
}

void forget_thread_clocks(void)
{
    self.clock = (struct thread_clock){0};
    for (size_t i = 0; i < listed_slots; i++)
        listed_rings[i] = NULL;
}

static uint64_t take_ended_periods_ns(void)
{
    const struct perf_event_attr attribute = {.sample_period = process.channel->cpu_period_ns};
    uint64_t periods_ns = take_new_events(&self.clock.counter, &attribute);

    self.sampled_until_ns += periods_ns;
    return periods_ns;
}

static void send_clock_sample(const ucontext_t *context, uint64_t weight_ns, bool in_kernel)
{
    struct message *message = snapshot(context);

    if (!message)
        return;
    message->sample.event = process.channel->cpu_event;
    message->sample.weight = weight_ns;
    message->sample.in_kernel = in_kernel;
    message->sample.has_own_clock = self.clock.counter.ring != NULL;
    self.clock.last_sample_ns = message->time_ns;
    message_send(message);
}

void sample_user_time(const ucontext_t *context)
{
    uint64_t periods_ns = self.clock.counter.ring ? take_ended_periods_ns() : 0;

    /* Several periods mean that the signal was blocked, and has come where it was let in again. */
    if (periods_ns != process.channel->cpu_period_ns)
        return;
    uint64_t weight_ns = was_in_own_work(context) ? 0 : weigh_tick(context, periods_ns);
    if (weight_ns)
        send_clock_sample(context, weight_ns, false);
    else
        send_plain(MESSAGE_SAMPLING);
    self.clock.last_pc = interrupted_pc(context);
    /* Periods that ended in the handler are not the program's. */
    take_ended_periods_ns();
}

static bool is_tick_in_own_signal(const ucontext_t *context)
{
    return interrupted_pc(context) == self.clock.last_pc &&
           read_clock_ns(CLOCK_MONOTONIC) - self.clock.last_sample_ns < OWN_SIGNAL_NS;
}

static void sample_system_time(const ucontext_t *context)
{
    uint64_t user_time_ns = read_clock_ns(USER_TIME_CLOCK);
    bool was_in_kernel = tick_was_in_kernel(context, user_time_ns) &&
                         !was_held_back(context, user_time_ns) && !is_tick_in_own_signal(context);

    self.user_time_ns = user_time_ns;
    if (!was_in_kernel || was_in_own_work(context))
        return;
    /* The time since the last such tick that no period of user time has taken. */
    uint64_t cpu_time_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t most_ns =
        cpu_time_ns > self.sampled_until_ns ? cpu_time_ns - self.sampled_until_ns : 0;
    if (!is_worth_copying(context, most_ns))
        return;
    self.sampled_until_ns += most_ns;
    send_clock_sample(context, most_ns, true);
}

void take_tick_beside_perf(const ucontext_t *context)
{
    sample_system_time(context);
    if (self.clock.awaits_tick)
        start_at_first_tick();
}
