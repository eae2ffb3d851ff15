/* Samples a thread's CPU time beside perf, in two parts.
 *
 * User time: a perf event of the thread's own raises a signal at the end of each period that ends
 * in user mode. It keeps its own time, so it runs at any rate, and it never cuts a system call
 * short. Where it cannot be had, perf's own samples of the thread stand.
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
/* A clock costs more than starting a thread does. So after this many threads in a row have ended
 * before their first period, the next ones wait for a tick too. */
#define MOST_BRIEF_THREADS 8
/* The kernel sets the clock's timer anew at each context switch, which takes some microseconds in a
 * virtual machine. In a thread that switches more often than this, the ticks stand in for it. */
#define MOST_SWITCHES_A_SECOND 8000
#define SWITCH_WINDOW_NS 20000000

/* By thread slot, where another thread can find them. */
static struct perf_event_mmap_page *_Atomic listed_rings[MOST_CLOCKS];
static atomic_uint listed_slots;
static atomic_uint brief_threads;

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

static void close_clock(void)
{
    /* Whoever takes it from the list unmaps it. */
    struct counter closed = {.ring = atomic_exchange(&listed_rings[self.slot], NULL)};

    self.clock.counter.ring = NULL;
    stop_counter(&closed);
}

static bool takes_user_time(void)
{
    return self.clock.counter.ring || self.clock.state == CLOCK_RESTING;
}

bool start_thread_clock(void)
{
    bool waits = self.slot >= MOST_CLOCKS_AT_BIRTH || brief_threads >= MOST_BRIEF_THREADS;

    self.clock.state = waits ? CLOCK_AWAITING_TICK : CLOCK_SETTLED;
    return waits || open_clock();
}

static void start_from_tick(void)
{
    bool took_user_time = takes_user_time();

    self.clock.state = CLOCK_SETTLED;
    self.sampled_until_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!open_clock())
        send_giving_up(SKIP_NO_TIMER);
    if (took_user_time && !takes_user_time())
        send_plain(MESSAGE_HANDING_BACK);
}

void stop_thread_clock(void)
{
    bool took_user_time = takes_user_time();

    self.clock.state = CLOCK_SETTLED;
    if (self.clock.counter.ring)
        close_clock();
    if (took_user_time)
        send_plain(MESSAGE_HANDING_BACK);
}

void note_length_of_thread(void)
{
    if (read_clock_ns(CLOCK_THREAD_CPUTIME_ID) >= process.channel->cpu_period_ns)
        brief_threads = 0;
    else if (brief_threads < MOST_BRIEF_THREADS)
        brief_threads++;
}

void stop_all_thread_clocks(void)
{
    for (size_t i = 0; i < listed_slots; i++)
        stop_counter(&(struct counter){.ring = atomic_exchange(&listed_rings[i], NULL)});
}

void forget_thread_clocks(void)
{
    self.clock = (struct thread_clock){0};
    brief_threads = 0;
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
    message->sample.takes_user_time = takes_user_time();
    self.clock.last_sample_ns = message->time_ns;
    message_send(message);
}

/* If it takes no sample, it still shows that the library is there. */
static void send_user_time(const ucontext_t *context, uint64_t length_ns)
{
    uint64_t weight_ns = was_in_own_work(context) ? 0 : weigh_tick(context, length_ns);

    if (weight_ns)
        send_clock_sample(context, weight_ns, false);
    else
        send_plain(MESSAGE_SAMPLING);
}

void sample_user_time(const ucontext_t *context)
{
    uint64_t periods_ns = self.clock.counter.ring ? take_ended_periods_ns() : 0;

    /* Several periods mean that the signal was blocked, and has come where it was let in again. */
    if (periods_ns != process.channel->cpu_period_ns)
        return;
    send_user_time(context, periods_ns);
    self.clock.last_pc = interrupted_pc(context);
    /* Periods that ended in the handler are not the program's. */
    take_ended_periods_ns();
}

static bool is_tick_in_own_signal(const ucontext_t *context)
{
    return interrupted_pc(context) == self.clock.last_pc &&
           read_clock_ns(CLOCK_MONOTONIC) - self.clock.last_sample_ns < OWN_SIGNAL_NS;
}

/* The CPU time that neither a period of the clock nor an earlier tick has taken. */
static uint64_t unclaimed_ns(void)
{
    uint64_t cpu_time_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);

    return cpu_time_ns > self.sampled_until_ns ? cpu_time_ns - self.sampled_until_ns : 0;
}

static void sample_system_time(const ucontext_t *context)
{
    uint64_t most_ns = unclaimed_ns();

    if (!is_worth_copying(context, most_ns))
        return;
    self.sampled_until_ns += most_ns;
    send_clock_sample(context, most_ns, true);
}

static void sample_user_time_at_tick(const ucontext_t *context, uint64_t user_time_ns,
                                     bool is_misplaced)
{
    uint64_t passed_ns = unclaimed_ns();

    self.sampled_until_ns += passed_ns;
    send_user_time(context, is_misplaced || passed_ns >= LONGEST_SILENCE_NS
                                ? 0
                                : time_for_tick(passed_ns, user_time_ns));
}

/* Rests the clock, or sets it going again, by how often the thread has lately left its CPU. */
static void adapt_to_switches(void)
{
    struct thread_clock *clock = &self.clock;
    uint64_t time_ns = read_clock_ns(CLOCK_MONOTONIC);
    struct rusage usage = {0};

    if (time_ns - clock->switches_read_ns < SWITCH_WINDOW_NS)
        return;
    system_call(SYS_getrusage, RUSAGE_THREAD, &usage);
    uint64_t switches = (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
    uint64_t rate = (switches - clock->switches) * SECOND_NS / (time_ns - clock->switches_read_ns);

    clock->switches = switches;
    clock->switches_read_ns = time_ns;
    if (clock->counter.ring && rate > MOST_SWITCHES_A_SECOND) {
        close_clock();
        clock->state = CLOCK_RESTING;
    } else if (clock->state == CLOCK_RESTING && rate < MOST_SWITCHES_A_SECOND / 2) {
        start_from_tick();
    }
}

void take_tick_beside_perf(const ucontext_t *context)
{
    uint64_t user_time_ns = read_clock_ns(USER_TIME_CLOCK);
    bool was_in_kernel = tick_was_in_kernel(context, user_time_ns);
    bool is_misplaced = was_held_back(context, user_time_ns) || was_in_own_work(context);

    if (!is_misplaced && was_in_kernel && !is_tick_in_own_signal(context))
        sample_system_time(context);
    else if (self.clock.state == CLOCK_RESTING)
        sample_user_time_at_tick(context, user_time_ns, is_misplaced || was_in_kernel);
    self.user_time_ns = user_time_ns;
    if (self.clock.state == CLOCK_AWAITING_TICK)
        start_from_tick();
    /* A slower clock is not the kernel's next timer, and costs a switch little. */
    else if (process.channel->cpu_period_ns < process.channel->tick_ns)
        adapt_to_switches();
}
