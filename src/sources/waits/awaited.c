#include "sources/waits/awaited.h"

#include "base/clock.h"
#include "base/old_systems.h"
#include "target/procfs.h"

#include <linux/futex.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define MOST_TRANSLATIONS 65536
/* The word of a plain mutex that somebody may be asleep on. */
#define LOCKED_WITH_SLEEPERS 2
/* The bits that a mutex's kind can have: its type, robustness, protocol, sharing and elision. */
#define MUTEX_KIND_BITS 0x3f3U
/* A hold that is shorter than a poll's period is seen only once. Reading the mutex without a break
 * for a moment gives a sample of the holder the chance to fall in time that is certainly held. */
#define LONGEST_GAZE (100 * MICROSECOND)
#define GAZE_SPACING MILLISECOND
/* A long hold is read ever less often, down to this fraction of its length. */
#define BACKOFF_DIVISOR 32
#define SLOWEST_READING (100 * MILLISECOND)

/* How a pthread_mutex_t begins in 64-bit glibc. Static initializers make that part of its ABI. */
struct glibc_mutex {
    uint32_t word;
    uint32_t depth;
    uint32_t holder;
    uint32_t users;
    uint32_t kind;
};

void awaited_finder_deinit(struct awaited_finder *finder)
{
    map_deinit(&finder->tids);
}

static uint32_t read_own_tid(uint32_t tid)
{
    long own_tid = procfs_status_number((pid_t)tid, "NSpid");

    return own_tid > 0 ? (uint32_t)own_tid : tid;
}

static bool is_in_own_namespace(struct probed_thread *thread)
{
    if (!thread->own_tid)
        thread->own_tid = read_own_tid(thread->tid);
    return thread->own_tid != thread->tid;
}

static void translate_all_threads(struct awaited_finder *finder, uint32_t pid)
{
    AUTO_VECTOR id_vector tids = {0};

    if (finder->tids.count > MOST_TRANSLATIONS)
        map_deinit(&finder->tids);
    procfs_threads((pid_t)pid, &tids);
    vector_each (tid, &tids)
        map_put(&finder->tids, pair_key(pid, read_own_tid(*tid)), *tid);
}

static bool is_thread_of(uint32_t pid, uint32_t tid)
{
    return (pid_t)tid > 0 && thread_exists((pid_t)pid, (pid_t)tid);
}

uint32_t recorders_tid(struct awaited_finder *finder, struct probed_thread *asker, uint32_t own_tid)
{
    uint64_t key = pair_key(asker->pid, own_tid);
    uint32_t tid = own_tid;

    if (own_tid && is_in_own_namespace(asker)) {
        if (!is_thread_of(asker->pid, map_get(&finder->tids, key)))
            translate_all_threads(finder, asker->pid);
        tid = map_get(&finder->tids, key);
    }
    return is_thread_of(asker->pid, tid) ? tid : 0;
}

static bool is_private(const struct system_call *call)
{
    return call->arguments[1] & FUTEX_PRIVATE_FLAG;
}

static uint32_t expected_word(const struct system_call *call)
{
    return (uint32_t)call->arguments[2];
}

/* The word of a robust mutex, or of one that passes priorities on, is its holder's ID. */
static bool word_names_holder(const struct system_call *call)
{
    uint32_t command = (uint32_t)call->arguments[1] & FUTEX_CMD_MASK;

    return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 ||
           (expected_word(call) & FUTEX_WAITERS);
}

/* False unless the call waits on what looks like a mutex that is held. */
static bool read_mutex(const struct probed_thread *waiter, const struct system_call *call,
                       struct glibc_mutex *mutex)
{
    if (call->number != SYS_futex ||
        (expected_word(call) != LOCKED_WITH_SLEEPERS && !word_names_holder(call)) ||
        process_read((pid_t)waiter->tid, call->arguments[0], mutex, sizeof *mutex) != sizeof *mutex)
        return false;
    bool word_fits = word_names_holder(call) ? (mutex->word & FUTEX_TID_MASK) == mutex->holder
                                             : mutex->word && mutex->word <= LOCKED_WITH_SLEEPERS;
    return word_fits && mutex->holder && mutex->holder <= FUTEX_TID_MASK && mutex->users &&
           !(mutex->kind & ~MUTEX_KIND_BITS);
}

static struct waking *waking_from(struct awaited_finder *finder, const struct probed_thread *waiter)
{
    return &finder->wakings[hash_integer(waiter->lock.address + waiter->pid) % REMEMBERED_WAKINGS];
}

static void note_waking(struct awaited_finder *finder, const struct probed_thread *waiter)
{
    *waking_from(finder, waiter) = (struct waking){.time_ns = now(), .tid = waiter->tid};
}

/* Whether the mutex has lately been handed to another sleeper. That may be found a reading late. */
static bool was_handed_over(struct awaited_finder *finder, const struct probed_thread *waiter,
                            uint64_t time_ns)
{
    const struct waking *waking = waking_from(finder, waiter);

    return waiter->lock.last_reading_ns && waking->tid != waiter->tid &&
           time_ns - waking->time_ns < 2 * (time_ns - waiter->lock.last_reading_ns);
}

/* A mutex in shared memory may be held in another process. */
static struct lock_holder holder_of(struct awaited_finder *finder, struct probed_thread *waiter,
                                    const struct system_call *call, const struct glibc_mutex *mutex)
{
    bool may_be_anywhere = !is_private(call) && !is_in_own_namespace(waiter);

    return (struct lock_holder){
        .tid = may_be_anywhere ? mutex->holder : recorders_tid(finder, waiter, mutex->holder),
        .has_sleepers = mutex->word == LOCKED_WITH_SLEEPERS || (mutex->word & FUTEX_WAITERS)};
}

/* Zero if the call takes any child, or names it by an ID that is not the recorder's. */
static uint32_t awaited_child(struct probed_thread *waiter, const struct system_call *call)
{
    pid_t child = 0;

    if (call->number == SYS_wait4)
        child = (pid_t)call->arguments[0];
    else if (call->number == SYS_waitid && (int)call->arguments[0] == P_PID)
        child = (pid_t)call->arguments[1];
    return child > 0 && !is_in_own_namespace(waiter) ? (uint32_t)child : 0;
}

void find_awaited(struct awaited_finder *finder, struct probed_thread *waiter,
                  const struct system_call *call, struct sample_record *sample)
{
    struct glibc_mutex mutex;

    if (waiter->lock.is_awaited)
        note_waking(finder, waiter);
    waiter->lock = (struct awaited_lock){.is_awaited = read_mutex(waiter, call, &mutex),
                                         .address = call->arguments[0]};
    if (waiter->lock.is_awaited) {
        struct lock_holder holder = holder_of(finder, waiter, call, &mutex);
        sample->wait.awaited_tid = holder.tid;
        sample->wait.lock_has_sleepers = holder.has_sleepers;
    } else if (sample->wait.kind == WAIT_JOIN) {
        sample->wait.awaited_tid = awaited_child(waiter, call);
    } else if (call->number == SYS_futex && !is_private(call) && !word_names_holder(call)) {
        /* The kernel clears and wakes a word that holds a thread's ID when the thread ends. */
        sample->wait.awaited_tid = recorders_tid(finder, waiter, expected_word(call));
        if (sample->wait.awaited_tid)
            sample->wait.kind = WAIT_JOIN;
    }
}

void await_counted_lock(struct awaited_finder *finder, struct probed_thread *waiter,
                        const struct counted_lock *lock, struct sample_record *sample)
{
    waiter->lock = (struct awaited_lock){.is_awaited = lock->holder != 0, .counted = *lock};
    sample->wait.awaited_tid = lock->holder ? recorders_tid(finder, waiter, lock->holder) : 0;
    sample->wait.lock_has_sleepers = true;
}

/* It is followed only until it changes hands. */
static struct lock_holder read_counted_lock(struct awaited_finder *finder,
                                            struct probed_thread *waiter, uint64_t arrivals)
{
    struct awaited_lock *lock = &waiter->lock;
    struct scheduler_counts counts;
    uint64_t count = 0;

    lock->is_awaited = process_read((pid_t)waiter->tid, lock->counted.count_address, &count,
                                    sizeof count) == sizeof count &&
                       count == lock->counted.count && probe_counts(waiter, &counts) &&
                       counts.arrivals == arrivals;
    return (struct lock_holder){
        .tid = lock->is_awaited ? recorders_tid(finder, waiter, lock->counted.holder) : 0,
        .has_sleepers = true,
        .since_ns = now()};
}

/* Gives the last time at which the mutex was seen as it was at `since_ns`. */
static uint64_t gaze(struct awaited_finder *finder, const struct probed_thread *waiter,
                     const struct system_call *call, const struct glibc_mutex *first,
                     uint64_t since_ns)
{
    struct glibc_mutex mutex;
    uint64_t seen_ns = since_ns;

    if (since_ns < finder->next_gaze_ns)
        return since_ns;
    finder->next_gaze_ns = since_ns + GAZE_SPACING;
    for (uint64_t time_ns = now(); time_ns < since_ns + LONGEST_GAZE; time_ns = now()) {
        if (!read_mutex(waiter, call, &mutex) || mutex.word != first->word ||
            mutex.holder != first->holder)
            break;
        seen_ns = time_ns;
    }
    return seen_ns;
}

static void read_mutex_again(struct awaited_finder *finder, struct thread_probe *probe,
                             struct probed_thread *waiter, uint64_t arrivals, struct record *record)
{
    struct awaited_lock *lock = &waiter->lock;
    struct scheduler_counts counts;
    struct system_call call;
    struct glibc_mutex mutex;

    lock->is_awaited = probe_system_call(probe, waiter, &call) && probe_counts(waiter, &counts) &&
                       counts.arrivals == arrivals;
    if (!lock->is_awaited)
        note_waking(finder, waiter);
    bool is_held = lock->is_awaited && read_mutex(waiter, &call, &mutex);
    uint64_t since_ns = now();

    record->time_ns = !lock->first_reading_ns && is_held
                          ? gaze(finder, waiter, &call, &mutex, since_ns)
                          : since_ns;
    if (is_held)
        record->holder = holder_of(finder, waiter, &call, &mutex);
    record->holder.since_ns = since_ns;
    record->holder.was_handed_over = was_handed_over(finder, waiter, since_ns);
}

struct record read_lock_again(struct awaited_finder *finder, struct thread_probe *probe,
                              struct probed_thread *waiter, uint64_t arrivals, uint64_t delay_ns)
{
    struct record record = {.kind = RECORD_LOCK_HOLDER, .pid = waiter->pid, .tid = waiter->tid};
    struct awaited_lock *lock = &waiter->lock;

    if (lock->counted.count_address) {
        record.holder = read_counted_lock(finder, waiter, arrivals);
        record.time_ns = record.holder.since_ns;
    } else {
        read_mutex_again(finder, probe, waiter, arrivals, &record);
    }
    lock->last_reading_ns = record.holder.since_ns;
    if (!lock->first_reading_ns)
        lock->first_reading_ns = lock->last_reading_ns;
    uint64_t backoff_ns = (lock->last_reading_ns - lock->first_reading_ns) / BACKOFF_DIVISOR;
    lock->next_reading_ns = record.time_ns + MAX(delay_ns, MIN(backoff_ns, SLOWEST_READING));
    probe_end_poll(probe, waiter);
    return record;
}
