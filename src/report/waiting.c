#include "report/waiting.h"

#include "analysis/names.h"
#include "base/console.h"
#include "base/library_source.h"
#include "base/order.h"
#include "base/text.h"
#include "profile/figures.h"
#include "report/table.h"

#include <sys/param.h>

#define MOST_KINDS 4
#define MOST_CULPRITS 3
#define WIDTH 100
/* Less than this part of a whole is not mentioned. */
#define SMALLEST_DIVISOR 100

static const char *const awaited_things[STATE_COUNT] = {
    [STATE_LOCK] = "locks",           [STATE_SECTION] = "critical sections",
    [STATE_GIL] = "the GIL",          [STATE_JOIN] = "joins",
    [STATE_TEAM] = "OpenMP teams",    [STATE_MPI] = "MPI",
    [STATE_CONDITION] = "conditions", [STATE_IO] = "I/O",
    [STATE_SLEEP] = "timers",         [STATE_RUNNABLE] = "a CPU",
    [STATE_OTHER] = "unknown things",
};

static uint64_t waiting_in(const struct wait_totals *totals, bool only_for_threads)
{
    uint64_t sum = 0;

    for (enum thread_state state = 0; state < STATE_COUNT; state++) {
        if (only_for_threads ? waits_for_a_thread(state) : awaited_things[state] != NULL)
            sum += totals->by_state[state];
    }
    return sum;
}

static bool has_waits_for_threads(const struct wait_totals *totals)
{
    return waiting_in(totals, true) > waiting_in(totals, false) / SMALLEST_DIVISOR;
}

void print_wait_totals(FILE *stream, const struct wait_totals *totals)
{
    AUTO_VECTOR VECTOR(struct ranked) kinds = {0};
    AUTO_VECTOR char_vector line = {0};
    uint64_t waited = waiting_in(totals, false);
    uint64_t for_threads = waiting_in(totals, true);
    uint64_t unknown = saturating_sub(for_threads, totals->explained);

    for (uint32_t state = 0; state < STATE_COUNT; state++) {
        if (awaited_things[state] && totals->by_state[state] > waited / SMALLEST_DIVISOR)
            vector_push(&kinds, {.key = ~totals->by_state[state], .index = state});
    }
    vector_sort_by_key(&kinds);
    for (size_t i = 0; i < MIN(kinds.count, MOST_KINDS); i++)
        text_format(&line, "%s %s %s", i ? "," : ": for", awaited_things[kinds.items[i].index],
                    share_figure(~kinds.items[i].key, waited).text);
    print_line(stream, "Busy threads waited %s%s", time_figure(waited, waited).text,
               line.count ? line.items : "");
    if (has_waits_for_threads(totals))
        print_line(stream, "Of %s spent waiting for other threads, %s (%s) has no known cause.",
                   time_figure(for_threads, for_threads).text,
                   time_figure(unknown, for_threads).text, share_figure(unknown, for_threads).text);
}

/* The innermost step from this one outward that is in code of a role, or else zero. */
static uint32_t step_in(const struct selection *selection, uint32_t step, enum module_role role)
{
    const struct profile *profile = selection->profile;

    for (; step; step = selection->steps.items[step].parent) {
        const struct function *function = step_function(selection, step);
        if (function->module && profile->modules.items[function->module].role == role &&
            !is_library_source(profile_text(profile, function->file)))
            break;
    }
    return step;
}

/* The same for the user's own code. Some programs have no more than a `main` outside their
 * libraries, which then say more. */
static uint32_t own_step(const struct selection *selection, uint32_t step)
{
    uint32_t own = step_in(selection, step, ROLE_APPLICATION);
    uint32_t caller = step_in(selection, selection->steps.items[own].parent, ROLE_APPLICATION);
    uint32_t in_library = step_in(selection, step, ROLE_SYSTEM_LIBRARY);

    return in_library > own && !selection->steps.items[caller].parent ? in_library : own;
}

struct culprit {
    uint64_t key; /* falls as the caused waiting rises */
    uint32_t function;
    uint32_t caller;
};

typedef VECTOR(struct culprit) culprit_list;

/* Gives the total. */
static uint64_t find_culprits(const struct selection *selection, uint32_t metric,
                              culprit_list *culprits)
{
    const struct profile *profile = selection->profile;
    AUTO_FREE uint64_t *by_step = allocate(selection->steps.count, sizeof *by_step);
    CLEANUP(map_deinit) struct map found = {0};
    uint64_t total = 0;

    vector_each (sample, &profile->samples) {
        if (sample->metric == metric && selection_step(selection, sample) != DROPPED_STACK)
            by_step[selection_step(selection, sample)] += sample->weight;
    }
    for (uint32_t step = 1; step < selection->steps.count; step++) {
        if (!by_step[step])
            continue;
        uint32_t own = own_step(selection, step);
        uint32_t caller = own_step(selection, selection->steps.items[own].parent);
        struct culprit culprit = {.key = UINT64_MAX,
                                  .function = step_frame(selection, own ? own : step)->function,
                                  .caller = step_frame(selection, caller)->function};
        uint32_t number = map_get_or_put(&found, pair_key(culprit.function, culprit.caller),
                                         (uint32_t)found.count + 1);
        if (number > culprits->count)
            vector_push(culprits, culprit);
        culprits->items[number - 1].key -= by_step[step];
        total += by_step[step];
    }
    vector_sort_by_key(culprits);
    return total;
}

static void print_culprits(FILE *stream, const struct selection *selection, uint32_t metric)
{
    const struct profile *profile = selection->profile;
    CLEANUP(table_deinit) struct text_table table = {0};
    AUTO_VECTOR culprit_list culprits = {0};
    uint64_t total = find_culprits(selection, metric, &culprits);

    if (!total)
        return;
    table_column(&table, CAUSED_WAIT_METRIC, ALIGN_RIGHT);
    table_column(&table, "share", ALIGN_RIGHT);
    table_column(&table, "inferred cause", ALIGN_ELASTIC);
    table_column(&table, "called from", ALIGN_ELASTIC);
    for (size_t i = 0; i < MIN(culprits.count, MOST_CULPRITS); i++) {
        const struct culprit *culprit = &culprits.items[i];
        uint64_t caused = UINT64_MAX - culprit->key;
        if (caused < total / SMALLEST_DIVISOR)
            break;
        AUTO_FREE char *name = function_label(profile, culprit->function, false);
        AUTO_FREE char *caller = function_label(profile, culprit->caller, false);
        table_text(&table, time_figure(caused, total).text);
        table_text(&table, share_figure(caused, total).text);
        table_text(&table, name);
        table_text(&table, culprit->caller ? caller : "");
        table_end_row(&table, EMPHASIS_NONE);
    }
    fputc('\n', stream);
    table_print(&table, stream, WIDTH);
}

void print_wait_summary(FILE *stream, const struct selection *selection,
                        const struct wait_totals *totals)
{
    uint64_t idle = totals->by_state[STATE_IDLE];
    uint64_t least =
        (totals->by_state[STATE_WORKING] + waiting_in(totals, false)) / SMALLEST_DIVISOR;

    if (waiting_in(totals, false) <= least && idle <= least)
        return;
    fputc('\n', stream);
    if (idle > least)
        print_line(stream, "Idle threads waited %s for work, which is left out below.",
                   time_figure(idle, idle).text);
    if (waiting_in(totals, false) <= least)
        return;
    print_wait_totals(stream, totals);
    if (has_waits_for_threads(totals))
        print_culprits(stream, selection, totals->metric);
}
