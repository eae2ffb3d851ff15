/* Counts every byte, and samples the stacks.
 *
 * A place is a thread's calls with one return address, stack depth and direction, and with sizes
 * within a factor of two. A site is a place with one file. Each call adds to its site's count, so
 * the total of each site is exact. Now and then a call, drawn by its bytes, is checked: it sends
 * its stack, which takes the bytes since the last. So only the division of a site among the stacks
 * that share it is an estimate. A site's first calls are all checked, and so are calls that come
 * slowly.
 */
#include "preload/io/io.h"

#include <string.h>

#define SITE_COUNT 4096
#define WAYS 8 /* a site is in one of so many neighbouring slots */
#define CHUNK_COUNT 64
#define CHUNK_SITES (SITE_COUNT / CHUNK_COUNT)

/* A check stands for at most about one part in so many of its site's calls so far. */
#define STRIDE_DIVISOR 64
#define LONGEST_STRIDE 512
#define SLOW_CALL_NS 1000000
/* A place has first claim on the budget until it has sent so many stacks. */
#define FEW_STACKS 16
#define STACK_BYTES_A_UNIT 8192
#define LARGE_CALL 32768

struct site {
    _Atomic uint64_t key; /* zero for a free slot */
    _Atomic uint64_t unsent_bytes;
    uint64_t due_bytes; /* the call that brings `unsent_bytes` up to this is checked */
    uint64_t place;
    uint64_t file;
    uint64_t checked_ns;
    uint64_t quick_calls; /* about how many there have been since the last slow one */
    enum io_direction direction;
};

struct io_call {
    enum io_direction direction;
    int descriptor;
    uint64_t bytes;
    uint64_t place;
    uint64_t file;
};

static _Alignas(64) struct site sites[SITE_COUNT];
static _Atomic uint64_t used_chunks; /* a bit for each, so that unused pages are never touched */
static uint8_t stacks_by_place[1024];
static struct budget stacks = {.interval_ns = SECOND_NS / 1000, .burst = 1500};
static atomic_bool is_counting;

static struct site *slots_for(uint64_t key)
{
    return &sites[(key >> 1) % (SITE_COUNT / WAYS) * WAYS];
}

static struct site *find_site(const struct io_call *call)
{
    uint64_t key = io_site_key(call->place, call->file);
    struct site *slots = slots_for(key);

    for (struct site *site = slots; site < slots + WAYS; site++) {
        if (atomic_load_explicit(&site->key, memory_order_relaxed) == key)
            return site;
    }
    return NULL;
}

/* Only its own thread adds to a site, so that needs no locked instruction. */
static inline bool add_unless_due(const struct io_call *call)
{
    struct site *site = find_site(call);

    if (!site)
        return false;
    uint64_t sum = atomic_load_explicit(&site->unsent_bytes, memory_order_relaxed) + call->bytes;
    if (sum >= site->due_bytes)
        return false;
    atomic_store_explicit(&site->unsent_bytes, sum, memory_order_relaxed);
    return true;
}

static struct io_note take_unsent(struct site *site, enum io_note_kind kind)
{
    return (struct io_note){.kind = kind,
                            .direction = site->direction,
                            .place = site->place,
                            .file = site->file,
                            .bytes = atomic_exchange(&site->unsent_bytes, 0)};
}

static void send_earlier(struct site *site)
{
    struct io_note note = take_unsent(site, IO_NOTE_EARLIER);

    if (note.bytes)
        send_call_note(CALLS_IO, &note, sizeof note);
}

/* Takes over the slot that has gone longest without a check. NULL if another thread was quicker. */
static struct site *claim_site(const struct io_call *call, uint64_t time_ns)
{
    const uint64_t being_claimed = 2;
    uint64_t key = io_site_key(call->place, call->file);
    struct site *slots = slots_for(key);
    struct site *oldest = slots;

    for (struct site *site = slots; site < slots + WAYS; site++)
        oldest = site->checked_ns < oldest->checked_ns ? site : oldest;
    if (atomic_exchange(&oldest->key, being_claimed) == being_claimed)
        return NULL;
    used_chunks |= (uint64_t)1 << (oldest - sites) / CHUNK_SITES;
    oldest->checked_ns = time_ns;
    send_earlier(oldest);
    oldest->direction = call->direction;
    oldest->place = call->place;
    oldest->file = call->file;
    oldest->quick_calls = 0;
    oldest->key = key;
    return oldest;
}

static uint64_t stride_of(const struct site *site)
{
    uint64_t stride = site->quick_calls / STRIDE_DIVISOR + 1;

    return stride < LONGEST_STRIDE ? stride : LONGEST_STRIDE;
}

/* The gap is random, so that no period in the program falls in step with it. */
static void plan_next_check(struct site *site, uint64_t call_bytes, uint64_t time_ns)
{
    bool is_slow = time_ns - site->checked_ns > stride_of(site) * SLOW_CALL_NS;

    site->quick_calls = is_slow ? 0 : site->quick_calls + stride_of(site);
    site->checked_ns = time_ns;
    uint64_t longest_gap = 2 * (stride_of(site) - 1) * call_bytes;
    site->due_bytes = site->unsent_bytes + mix_bits(time_ns) % (longest_gap + 1);
}

static bool can_afford_stack(uint64_t place, uint64_t time_ns)
{
    uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
    uint8_t *sent = &stacks_by_place[(place >> 32) % COUNT_OF(stacks_by_place)];
    /* Where a stack's end is not known, as a fiber's, a long stretch is copied. */
    uint64_t units =
        span_contains(self.stack, sp) ? 1 + (self.stack.high - sp) / STACK_BYTES_A_UNIT : 8;

    if (!budget_spend(&stacks, units, *sent < FEW_STACKS, time_ns))
        return false;
    *sent += *sent < FEW_STACKS;
    return true;
}

/* A descriptor may have been replaced behind the wrappers' backs, so a call that sends its stack
 * looks at it again. */
static uint64_t current_file(const struct io_call *call, bool sends_stack, uint64_t time_ns)
{
    if (call->direction >= IO_RECEIVED)
        return IO_FILE_SOCKET;
    if (sends_stack)
        return look_up_file(call->descriptor);
    if (call->file > IO_FILE_OTHER)
        return call->file;
    bool is_busy = call->file == IO_FILE_OTHER || call->bytes >= LARGE_CALL;
    return look_up_file_within_budget(call->descriptor, is_busy, time_ns);
}

static void check(struct io_call *call)
{
    uint64_t time_ns = read_clock_ns(CLOCK_MONOTONIC);
    bool is_first_call = !call->file;

    /* A descriptor's first call may belong to a site that is not due. */
    if (is_first_call) {
        call->file = current_file(call, false, time_ns);
        if (add_unless_due(call))
            return;
    }
    struct site *site = find_site(call);
    bool sends_stack = can_afford_stack(call->place, time_ns);
    if (site && !is_first_call) {
        call->file = current_file(call, sends_stack, time_ns);
        site = find_site(call);
    }
    bool is_new = !site;
    if (is_new && !(site = claim_site(call, time_ns)))
        return;
    site->unsent_bytes += call->bytes;
    if (sends_stack || is_new) {
        struct io_note note = take_unsent(site, IO_NOTE_CALL);
        if (!(sends_stack ? send_call : send_call_note)(CALLS_IO, &note, sizeof note))
            site->unsent_bytes += note.bytes;
    }
    plan_next_check(site, call->bytes, time_ns);
}

static __attribute__((noinline)) void check_if_recorded(struct io_call call)
{
    if (!begin_system_calls())
        return;
    if (is_in_own_process())
        check(&call);
    end_system_calls();
}

ssize_t count_io(enum io_direction direction, int descriptor, ssize_t result, const void *caller)
{
    if (result <= 0 || !is_counting || process.is_paused)
        return result;
    uint64_t sort = (uint64_t)self.tid << 8 | (uint64_t)__builtin_clzll(result) << 2 | direction;
    uint64_t spot = (uintptr_t)caller * 0xc2b2ae3d27d4eb4fULL +
                    (uintptr_t)__builtin_frame_address(0) * 0xff51afd7ed558ccdULL;
    struct io_call call = {
        .direction = direction,
        .descriptor = descriptor,
        .bytes = result,
        .place = mix_bits(spot + sort),
        .file = direction >= IO_RECEIVED ? IO_FILE_SOCKET : remembered_file(descriptor),
    };

    if (!add_unless_due(&call))
        check_if_recorded(call);
    return result;
}

static void for_each_used_site(void (*visit)(struct site *site))
{
    for (size_t i = 0; i < SITE_COUNT; i++) {
        if ((used_chunks >> i / CHUNK_SITES & 1) && sites[i].key)
            visit(&sites[i]);
    }
}

static void clear_site(struct site *site)
{
    memset(site, 0, sizeof *site);
}

void tell_io_wrappers(enum occasion occasion)
{
    switch (occasion) {
    case OCCASION_START:
        is_counting = process.channel;
        if (is_counting)
            watch_stdio();
        break;
    case OCCASION_FORK:
        is_counting = process.channel;
        for_each_used_site(clear_site);
        used_chunks = 0;
        memset(stacks_by_place, 0, sizeof stacks_by_place);
        stacks.full_at_ns = 0;
        break;
    case OCCASION_EXEC:
    case OCCASION_END:
        is_counting = occasion != OCCASION_END;
        for_each_used_site(send_earlier);
        break;
    }
}
