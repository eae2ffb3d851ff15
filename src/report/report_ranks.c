/* `report --view ranks`: the parallel efficiency and where the rest was lost, then who computes and
 * who waits, then the calls to MPI. */
#include "analysis/balance.h"
#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/json.h"
#include "base/order.h"
#include "base/text.h"
#include "profile/figures.h"
#include "report/efficiency_text.h"
#include "report/report.h"
#include "report/table.h"

#include <sys/param.h>

/* A row is left out if it has less than the busiest member's cost divided by this. */
#define SMALLEST_SHOWN_DIVISOR 200

typedef VECTOR(struct ranked) ranking;

struct ranks_report {
    const struct report *report;
    const struct profile *profile;
    struct balance balance;
    struct efficiency efficiency;
    size_t most_rows;
    uint64_t scale; /* the most that one member cost */
    ranking functions;
    ranking sites;
};

static uint64_t mean_of(const struct ranks_report *ranks, const struct spread *spread)
{
    return ranks->balance.members.count ? spread->sum / ranks->balance.members.count : 0;
}

static uint32_t member_number(const struct ranks_report *ranks, uint32_t index)
{
    uint32_t id = (uint32_t)ranks->balance.members.items[index].id;

    return ranks->balance.is_by_rank ? id : ranks->profile->threads.items[id].tid;
}

static void add_cost(struct text_table *table, const struct ranks_report *ranks, uint64_t cost)
{
    table_text(table, cost_figure(ranks->profile, ranks->report->tree->selection->metric, cost,
                                  ranks->scale)
                          .text);
}

/* Of many members, shows those that compute most and least. */
static void print_members(const struct ranks_report *ranks)
{
    static const char *const headings[OCCUPATION_COUNT] = {"computing", "in MPI",
                                                           "waiting in OpenMP", "off the CPU"};
    const struct balance *balance = &ranks->balance;
    CLEANUP(table_deinit) struct text_table table = {0};
    AUTO_VECTOR ranking order = {0};
    uint64_t sums[OCCUPATION_COUNT] = {0};
    bool is_cut = balance->members.count > ranks->most_rows;

    vector_each (member, &balance->members) {
        vector_push(&order, {.key = is_cut ? UINT64_MAX - member->costs[OCCUPATION_COMPUTING] : 0,
                             .index = order.count});
        for (int kind = 0; kind < OCCUPATION_COUNT; kind++)
            sums[kind] += member->costs[kind];
    }
    vector_sort_by_key(&order);
    table_column(&table, balance->is_by_rank ? "rank" : "thread", ALIGN_RIGHT);
    for (int kind = 0; kind < OCCUPATION_COUNT; kind++) {
        if (sums[kind])
            table_column(&table, headings[kind], ALIGN_RIGHT);
    }
    for (size_t i = 0; i < order.count; i++) {
        if (is_cut && i == (ranks->most_rows + 1) / 2) {
            table_text(&table, "⋮");
            table_end_row(&table, EMPHASIS_DIM);
            i = order.count - ranks->most_rows / 2 - 1;
            continue;
        }
        table_cell(&table, "%u", member_number(ranks, order.items[i].index));
        for (int kind = 0; kind < OCCUPATION_COUNT; kind++) {
            if (sums[kind])
                add_cost(&table, ranks, balance->members.items[order.items[i].index].costs[kind]);
        }
        table_end_row(&table, EMPHASIS_NONE);
    }
    table_print(&table, stdout, 0);
}

static void add_spread_columns(struct text_table *table, const struct ranks_report *ranks)
{
    const char *const headings[] = {
        "min", "mean", "max", ranks->balance.is_by_rank ? "on rank" : "on thread", "max/mean"};

    for (size_t i = 0; i < COUNT_OF(headings); i++)
        table_column(table, headings[i], ALIGN_RIGHT);
}

static void add_spread(struct text_table *table, const struct ranks_report *ranks,
                       const struct spread *spread)
{
    add_cost(table, ranks, spread->least);
    add_cost(table, ranks, mean_of(ranks, spread));
    add_cost(table, ranks, spread->most);
    table_cell(table, "%u", member_number(ranks, spread->slowest));
    table_cell(table, "%.2f",
               (double)spread->most * (double)ranks->balance.members.count / (double)spread->sum);
}

static bool has_efficiency(const struct ranks_report *ranks)
{
    return ranks->efficiency.capacity_us && ranks->efficiency.threads > 1;
}

static void print_efficiency(const struct ranks_report *ranks)
{
    const struct efficiency *efficiency = &ranks->efficiency;
    uint64_t whole_us = efficiency->capacity_us;
    AUTO_VECTOR id_vector notable = notable_losses(efficiency);

    printf("Parallel efficiency is %s: %s computed for %s of their %s.\n",
           share_figure(efficiency->computing_us, whole_us).text,
           counted(efficiency->threads, "thread", "threads").text,
           time_figure(efficiency->computing_us, whole_us).text,
           time_figure(whole_us, whole_us).text);
    vector_each (loss, &notable)
        printf("%7s lost to %s%s\n", share_figure(efficiency->lost_us[*loss], whole_us).text,
               loss_words(efficiency, *loss),
               *loss == LOSS_ASLEEP ? "; record with --wall to tell which" : "");
    putchar('\n');
}

static uint32_t scope_of_cause(const struct tree *tree, const struct loss_cause *cause)
{
    return tree->nodes.items[tree->node_of_step[cause->step]].scope;
}

static void add_cause(struct text_table *table, const struct ranks_report *ranks,
                      const struct loss_cause *cause)
{
    const struct tree *tree = ranks->report->tree;
    uint32_t scope = scope_of_cause(tree, cause);
    const struct spread *computing = &ranks->balance.functions.items[scope].computing;
    bool in_full = ranks->report->full_names;
    AUTO_FREE char *name = scope_name(tree, &tree->scopes.items[scope], in_full);
    AUTO_FREE char *caller = function_label(ranks->profile, cause->caller, in_full);

    table_text(table, share_figure(cause->lost_us, ranks->efficiency.capacity_us).text);
    table_text(table, loss_words(&ranks->efficiency, cause->loss));
    /* A function's spread says nothing about the part of it that is serial. */
    if (cause->loss == LOSS_SERIAL) {
        for (int column = 0; column < 3; column++)
            table_text(table, "");
    } else {
        add_cost(table, ranks,
                 ranks->balance.is_by_rank ? mean_of(ranks, computing)
                                           : computing->sum / ranks->efficiency.threads);
        add_cost(table, ranks, computing->most);
        table_cell(table, "%u", member_number(ranks, computing->slowest));
    }
    table_cell(table, "%s%s%s", name, cause->caller ? " ← " : "", cause->caller ? caller : "");
    table_end_row(table, EMPHASIS_NONE);
}

static void print_causes(const struct ranks_report *ranks)
{
    const struct efficiency *efficiency = &ranks->efficiency;
    CLEANUP(table_deinit) struct text_table table = {0};
    size_t shown = 0;

    table_column(&table, "lost", ALIGN_RIGHT);
    table_column(&table, "to", ALIGN_LEFT);
    table_column(&table, "mean", ALIGN_RIGHT);
    table_column(&table, "max", ALIGN_RIGHT);
    table_column(&table, ranks->balance.is_by_rank ? "on rank" : "on thread", ALIGN_RIGHT);
    table_column(&table, "arises in", ALIGN_ELASTIC);
    vector_each (cause, &efficiency->causes) {
        if (cause->lost_us > efficiency->capacity_us / SMALLEST_SHOWN_DIVISOR &&
            shown++ < ranks->most_rows)
            add_cause(&table, ranks, cause);
    }
    if (!shown)
        return;
    table_print(&table, stdout, 0);
    putchar('\n');
}

/* For a metric that is not time. */
static void print_functions(const struct ranks_report *ranks)
{
    const struct tree *tree = ranks->report->tree;
    CLEANUP(table_deinit) struct text_table table = {0};
    size_t shown = 0;

    add_spread_columns(&table, ranks);
    table_column(&table, "function, with its callees", ALIGN_ELASTIC);
    vector_each (ranked, &ranks->functions) {
        const struct function_spread *function = &ranks->balance.functions.items[ranked->index];
        if (!function->is_application || !function->self ||
            function->total.most < ranks->scale / SMALLEST_SHOWN_DIVISOR ||
            shown++ >= ranks->most_rows)
            continue;
        AUTO_FREE char *name =
            scope_name(tree, &tree->scopes.items[ranked->index], ranks->report->full_names);
        add_spread(&table, ranks, &function->total);
        table_text(&table, name);
        table_end_row(&table, EMPHASIS_NONE);
    }
    putchar('\n');
    table_print(&table, stdout, 0);
}

static const char *call_name(const struct profile *profile, const struct waiting_site *site)
{
    const char *name = profile_text(profile, profile->functions.items[site->call].name);

    return name + (*name == 'P' || *name == 'p');
}

static void print_sites(const struct ranks_report *ranks)
{
    const struct profile *profile = ranks->profile;
    CLEANUP(table_deinit) struct text_table table = {0};

    add_spread_columns(&table, ranks);
    table_column(&table, "MPI call", ALIGN_LEFT);
    table_column(&table, "called by", ALIGN_ELASTIC);
    for (size_t i = 0; i < MIN(ranks->sites.count, ranks->most_rows); i++) {
        const struct waiting_site *site = &ranks->balance.sites.items[ranks->sites.items[i].index];
        const struct frame *frame = &profile->frames.items[site->caller];
        AUTO_FREE char *caller =
            function_label(profile, frame->function, ranks->report->full_names);
        if (i && site->cost.most < ranks->scale / SMALLEST_SHOWN_DIVISOR)
            continue;
        add_spread(&table, ranks, &site->cost);
        table_text(&table, call_name(profile, site));
        if (frame->line)
            table_cell(&table, "%s at %s:%u", caller, base_name(profile_text(profile, frame->file)),
                       frame->line);
        else
            table_text(&table, caller);
        table_end_row(&table, EMPHASIS_NONE);
    }
    putchar('\n');
    table_print(&table, stdout, 0);
}

static json_t *with_spread(const struct ranks_report *ranks, const struct spread *spread,
                           json_t *row)
{
    json_object_update_new(
        row, json_pack("{s:o, s:o, s:o, s:o, s:o}", "total", json_count(spread->sum), "min",
                       json_count(spread->least), "mean", json_count(mean_of(ranks, spread)), "max",
                       json_count(spread->most), ranks->balance.is_by_rank ? "max_rank" : "max_tid",
                       json_count(member_number(ranks, spread->slowest))));
    return row;
}

static json_t *causes_json(const struct ranks_report *ranks)
{
    const struct tree *tree = ranks->report->tree;
    const struct profile *profile = ranks->profile;
    json_t *rows = json_array();

    for (size_t i = 0; i < MIN(ranks->efficiency.causes.count, ranks->most_rows); i++) {
        const struct loss_cause *cause = &ranks->efficiency.causes.items[i];
        const char *caller = profile_text(profile, profile->functions.items[cause->caller].name);
        json_t *row = scope_json(tree, &tree->scopes.items[scope_of_cause(tree, cause)]);
        json_object_update_new(row, json_pack("{s:s, s:o, s:o}", "loss", loss_key(cause->loss),
                                              "lost", json_count(cause->lost_us), "caller",
                                              cause->caller ? json_text(caller) : json_null()));
        json_array_append_new(rows, row);
    }
    return rows;
}

static json_t *efficiency_json(const struct ranks_report *ranks)
{
    const struct efficiency *efficiency = &ranks->efficiency;

    if (!efficiency->capacity_us)
        return json_null();
    json_t *lost = json_object();
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
        json_object_set_new(lost, loss_key(loss), json_count(efficiency->lost_us[loss]));
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "threads", json_count(efficiency->threads),
                     "capacity", json_count(efficiency->capacity_us), "computing",
                     json_count(efficiency->computing_us), "lost", lost, "causes",
                     causes_json(ranks));
}

static void print_as_json(const struct ranks_report *ranks)
{
    static const char *const keys[OCCUPATION_COUNT] = {"computing", "mpi", "openmp", "off_cpu"};
    const struct tree *tree = ranks->report->tree;
    const struct profile *profile = ranks->profile;
    json_t *members = json_array();
    json_t *rows = json_array();
    json_t *sites = json_array();

    for (uint32_t i = 0; i < ranks->balance.members.count; i++) {
        json_t *member = json_pack("{s:o}", ranks->balance.is_by_rank ? "rank" : "tid",
                                   json_count(member_number(ranks, i)));
        for (int kind = 0; kind < OCCUPATION_COUNT; kind++)
            json_object_set_new(member, keys[kind],
                                json_count(ranks->balance.members.items[i].costs[kind]));
        json_array_append_new(members, member);
    }
    for (size_t i = 0; i < MIN(ranks->functions.count, ranks->most_rows); i++) {
        const struct function_spread *function =
            &ranks->balance.functions.items[ranks->functions.items[i].index];
        json_t *row = scope_json(tree, &tree->scopes.items[ranks->functions.items[i].index]);
        json_object_set_new(row, "self", json_count(function->self));
        json_array_append_new(rows, with_spread(ranks, &function->total, row));
    }
    vector_each (ranked, &ranks->sites) {
        const struct waiting_site *site = &ranks->balance.sites.items[ranked->index];
        const struct frame *frame = &profile->frames.items[site->caller];
        json_t *row = json_pack(
            "{s:o, s:o, s:o, s:o}", "call", json_text(call_name(profile, site)), "caller",
            json_text(profile_text(profile, profile->functions.items[frame->function].name)),
            "file", json_text(base_name(profile_text(profile, frame->file))), "line",
            json_count(frame->line));
        json_array_append_new(sites, with_spread(ranks, &site->cost, row));
    }
    print_json(stdout,
               json_pack("{s:o, s:s, s:o, s:o, s:o, s:o, s:o}", "metric",
                         json_text(profile_text(
                             profile, profile->metrics.items[tree->selection->metric].name)),
                         "view", "ranks", "total", json_count(tree_whole(tree)), "efficiency",
                         efficiency_json(ranks), ranks->balance.is_by_rank ? "ranks" : "threads",
                         members, "rows", rows, "sites", sites));
}

/* Functions go by the time that evening them out would save, and sites by their cost. So do
 * the functions of a lone thread. */
static void rank_rows(struct ranks_report *ranks)
{
    const struct balance *balance = &ranks->balance;

    for (uint32_t i = 0; i < balance->functions.count; i++) {
        const struct spread *total = &balance->functions.items[i].total;
        ranks->scale = MAX(ranks->scale, total->most);
        uint64_t gain = total->most - (balance->members.count > 1 ? mean_of(ranks, total) : 0);
        if (total->sum)
            vector_push(&ranks->functions, {.key = UINT64_MAX - gain, .index = i});
    }
    for (uint32_t i = 0; i < balance->sites.count; i++) {
        if (balance->sites.items[i].cost.sum)
            vector_push(&ranks->sites,
                        {.key = UINT64_MAX - balance->sites.items[i].cost.sum, .index = i});
    }
    vector_sort_by_key(&ranks->functions);
    vector_sort_by_key(&ranks->sites);
}

static void print_as_text(const struct ranks_report *ranks)
{
    struct census census = take_census(ranks->profile);

    print_report_heading(ranks->report, &census);
    if (!ranks->functions.count)
        return;
    if (has_efficiency(ranks)) {
        print_efficiency(ranks);
        print_causes(ranks);
    }
    print_members(ranks);
    if (!has_efficiency(ranks))
        print_functions(ranks);
    if (ranks->sites.count)
        print_sites(ranks);
}

void print_ranks_report(const struct report *report, size_t most_rows, bool as_json)
{
    struct ranks_report ranks = {.report = report,
                                 .profile = report->tree->selection->profile,
                                 .most_rows = most_rows ? most_rows : INT32_MAX};

    balance_init(&ranks.balance, report->tree);
    efficiency_init(&ranks.efficiency, report->tree->selection);
    rank_rows(&ranks);
    (as_json ? print_as_json : print_as_text)(&ranks);
    efficiency_deinit(&ranks.efficiency);
    vector_deinit(&ranks.functions);
    vector_deinit(&ranks.sites);
    balance_deinit(&ranks.balance);
}
