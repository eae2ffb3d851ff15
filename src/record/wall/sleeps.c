/* Charges sleeps to stacks. A sampled sleep gets its own length, and a share of the thread's
 * unsampled sleeps of about that length. */
#include "record/wall/wall_time.h"

#include <sys/param.h>

/* A thread sleeps at few sites, unless its stack pointer varies without end. */
#define MAX_REMEMBERED_SITES 4096

static const enum marker marker_of_wait[] = {
    [WAIT_LOCK] = MARKER_OFF_CPU_LOCK,   [WAIT_IO] = MARKER_OFF_CPU_IO,
    [WAIT_SLEEP] = MARKER_OFF_CPU_SLEEP, [WAIT_JOIN] = MARKER_OFF_CPU_JOIN,
    [WAIT_OTHER] = MARKER_OFF_CPU_OTHER, [WAIT_GIL] = MARKER_OFF_CPU_GIL,
};

struct sleep sleep_from_poll(struct wall_time *wall, struct live_thread *thread,
                             struct thread_waits *waits, const struct record *record)
{
    const struct sample_record *sample = record->sample;
    const uint64_t *registers = sample->registers.values;
    struct sleep sleep = {
        .end_ns = record->time_ns,
        .is_sampled = true,
        .has_stack = sample->stack.size != 0,
        .marker = marker_of_wait[sample->wait.kind],
        .stack = collect_stack(&wall->collector, thread, record),
        .site = hash_integer(registers[REGISTER_PC]) ^ registers[REGISTER_SP],
    };

    holds_begin(wall->collector.collection, thread, &waits->holds, record, sleep.stack.node);
    if (waits->node_by_site.count == MAX_REMEMBERED_SITES)
        map_deinit(&waits->node_by_site);
    /* All of a script's lines sleep at the same few sites. */
    if (sleep.has_stack && !sample->python.count)
        map_put(&waits->node_by_site, sleep.site, sleep.stack.node);
    return sleep;
}

void sleeps_enter(struct thread_waits *waits, const struct sleep *sleep)
{
    struct sleep *sum = &waits->unsampled[sleep->length_class].sum;

    if (sleep->is_sampled) {
        vector_push(&waits->samples, *sleep);
        return;
    }
    sum->end_ns = sleep->end_ns;
    sum->spacing_ns = MAX(sum->spacing_ns, sleep->spacing_ns);
    sum->blocked_ns += sleep->blocked_ns;
    sum->runnable_ns += sleep->runnable_ns;
}

void sleeps_enter_part(struct thread_waits *waits)
{
    struct sleep *current = &waits->current;

    sleeps_enter(waits, current);
    waits->blocked_entered_ns += current->blocked_ns;
    current->blocked_ns = 0;
    current->expected_ns = 0;
    current->stack.quality = QUALITY_NOT_A_SAMPLE;
}

static void charge(struct wall_time *wall, struct live_thread *thread, const struct sleep *sleep)
{
    struct interned_stack stack = sleep->stack;

    wall_time_charge(wall, thread, stack, sleep->is_sampled ? sleep->marker : MARKER_OFF_CPU_OTHER,
                     saturating_sub(sleep->end_ns, sleep->runnable_ns), sleep->blocked_ns);
    stack.quality = QUALITY_NOT_A_SAMPLE;
    wall_time_charge(wall, thread, stack, MARKER_OFF_CPU_RUNNABLE, sleep->end_ns,
                     sleep->runnable_ns);
}

/* Takes a share of the time in `from`, and no more than a limit of each kind. */
static void move_time(struct sleep *to, struct sleep *from, double share, uint64_t most_ns)
{
    uint64_t blocked_ns = MIN((uint64_t)((double)from->blocked_ns * share), most_ns);
    uint64_t runnable_ns = MIN((uint64_t)((double)from->runnable_ns * share), most_ns);

    to->blocked_ns += blocked_ns;
    to->runnable_ns += runnable_ns;
    from->blocked_ns = saturating_sub(from->blocked_ns, blocked_ns);
    from->runnable_ns = saturating_sub(from->runnable_ns, runnable_ns);
}

/* A short sleep often ends while its stack is being read. Leaving those out would favour long
 * sleeps, so each takes the stack of another that was read at the same pc and sp. */
static void find_missing_stack(const struct thread_waits *waits, struct sleep *sleep)
{
    uint32_t node = sleep->has_stack ? 0 : map_get(&waits->node_by_site, sleep->site);

    if (node)
        sleep->stack = (struct interned_stack){.node = node, .quality = QUALITY_NOT_A_SAMPLE};
}

static void charge_samples(struct wall_time *wall, struct live_thread *thread,
                           struct thread_waits *waits)
{
    uint64_t expected_ns[LENGTH_CLASSES] = {0};

    vector_each (sleep, &waits->samples)
        expected_ns[sleep->length_class] += sleep->expected_ns;
    vector_each (sleep, &waits->samples) {
        struct unsampled_sleeps *unsampled = &waits->unsampled[sleep->length_class];
        uint64_t *expected_of_rest_ns = &expected_ns[sleep->length_class];
        find_missing_stack(waits, sleep);
        if (sleep->expected_ns) {
            move_time(sleep, &unsampled->sum,
                      (double)sleep->expected_ns / (double)*expected_of_rest_ns,
                      MOST_POLLS_MISSED * sleep->spacing_ns + 2 * sleep->expected_ns);
            *expected_of_rest_ns -= sleep->expected_ns;
            unsampled->last_node = sleep->stack.node;
            unsampled->last_marker = sleep->marker;
            /* What the class's samples have left was beyond their reach. */
            if (!*expected_of_rest_ns)
                unsampled->sum.spacing_ns = 0;
        }
        charge(wall, thread, sleep);
    }
    waits->samples.count = 0;
}

/* Leaves only what is within reach of the class's next sample. */
static void charge_surplus(struct wall_time *wall, struct live_thread *thread, struct sleep *sum)
{
    struct sleep within_reach = {.end_ns = sum->end_ns, .spacing_ns = sum->spacing_ns};

    move_time(&within_reach, sum, 1, MOST_POLLS_MISSED * sum->spacing_ns);
    charge(wall, thread, sum);
    *sum = within_reach;
}

/* Where no sample is to come, the last one stands for the rest: the class's own, or else that of a
 * class beside it, since one call's sleeps may lie on both sides of a boundary. */
static void charge_rest(struct wall_time *wall, struct live_thread *thread,
                        const struct unsampled_sleeps *classes, size_t length_class)
{
    const struct unsampled_sleeps *nearest = &classes[length_class];
    struct sleep rest = nearest->sum;

    if (!nearest->last_node && length_class > 0)
        nearest = &classes[length_class - 1];
    if (!nearest->last_node && length_class + 1 < LENGTH_CLASSES)
        nearest = &classes[length_class + 1];
    rest.is_sampled = nearest->last_node != 0;
    rest.stack.node = nearest->last_node;
    rest.marker = nearest->last_marker;
    charge(wall, thread, &rest);
}

void sleeps_settle(struct wall_time *wall, struct live_thread *thread, struct thread_waits *waits,
                   bool closes_row)
{
    charge_samples(wall, thread, waits);
    for (size_t i = 0; i < LENGTH_CLASSES; i++) {
        struct sleep *sum = &waits->unsampled[i].sum;
        if (!sum->blocked_ns && !sum->runnable_ns) {
            sum->spacing_ns = 0;
            continue;
        }
        charge_surplus(wall, thread, sum);
        if (closes_row)
            charge_rest(wall, thread, waits->unsampled, i);
    }
    if (closes_row)
        memset(waits->unsampled, 0, sizeof waits->unsampled);
}
