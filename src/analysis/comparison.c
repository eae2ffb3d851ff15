#include "analysis/comparison.h"

#include "analysis/census.h"
#include "analysis/io_metrics.h"
#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/order.h"

#include <math.h>
#include <sys/param.h>

/* The chance that any of a comparison's intervals misses. */
#define RISK 0.05
/* The degrees of freedom of a variance that comes from theory, and is not estimated. */
#define UNLIMITED_FREEDOM 1e9
/* A path is followed if some run has this part of the least share in it. */
#define FOLLOWED_PART 0.1

struct scope_facts {
    bool is_known;
    struct match match;
    bool is_reference;
};

/* Adds the costs of both sides to the rows, one run at a time. */
struct gatherer {
    struct comparison *comparison;
    struct matching *matching;
    VECTOR(struct scope_facts) facts[SIDE_COUNT];
    bool knows_rows; /* those that matter are made, and no path is followed beyond them */
    struct map row_by_key;
    VECTOR(double) run_costs; /* each row's cost in the run at hand */
    VECTOR(double) run_variances;
    id_vector touched; /* the rows that have some */
    struct series reference_costs[SIDE_COUNT];
    double usual_reference_cost; /* that of the very first run, which all are scaled to */
};

static void gatherer_deinit(struct gatherer *gatherer)
{
    map_deinit(&gatherer->row_by_key);
    vector_deinit(&gatherer->facts[BEFORE]);
    vector_deinit(&gatherer->facts[AFTER]);
    vector_deinit(&gatherer->run_costs);
    vector_deinit(&gatherer->run_variances);
    vector_deinit(&gatherer->touched);
}

static struct match match_scope(struct matching *matching, enum side side, const struct tree *tree,
                                const struct scope *scope)
{
    if (!scope->function) {
        AUTO_FREE char *name = scope_name(tree, scope, true);
        return (struct match){.key = intern(&matching->keys, name)};
    }
    struct match match = match_function(matching, side, scope->function);
    if (scope->line && !match.is_pooled) {
        AUTO_FREE char *key =
            format_text("%s\n%u", interned(&matching->keys, match.key), scope->line);
        match.key = intern(&matching->keys, key);
    }
    return match;
}

static bool is_named(const struct tree *tree, const struct scope *scope, const char *wanted)
{
    AUTO_FREE char *name = scope_name(tree, scope, true);
    AUTO_FREE char *label = scope_name(tree, scope, false);
    AUTO_FREE char *plain = without_template_marks(label);

    return !strcmp(name, wanted) || !strcmp(label, wanted) || !strcmp(plain, wanted);
}

/* Worked out when a scope is first met, since a walk of the larger paths meets few of them. */
static const struct scope_facts *facts_of(struct gatherer *gatherer, const struct tree *tree,
                                          uint32_t node)
{
    enum side side = tree - gatherer->comparison->trees;
    const char *reference = gatherer->comparison->options.relative_to;
    struct scope_facts *facts = vector_slot(&gatherer->facts[side], tree->nodes.items[node].scope);

    if (!facts->is_known)
        *facts = (struct scope_facts){
            .is_known = true,
            .match = match_scope(gatherer->matching, side, tree, tree_scope(tree, node)),
            .is_reference = reference && is_named(tree, tree_scope(tree, node), reference)};
    return facts;
}

static uint32_t row_for(struct gatherer *gatherer, uint32_t parent, struct match match,
                        const struct tree *tree, uint32_t node)
{
    struct comparison *comparison = gatherer->comparison;
    uint32_t row =
        map_get_or_put(&gatherer->row_by_key, pair_key(parent, match.key), comparison->rows.count);

    if (row == comparison->rows.count)
        vector_push(
            &comparison->rows,
            {.parent = parent, .depth = comparison->rows.items[parent].depth + 1, .match = match});
    comparison->rows.items[row].tree = tree;
    comparison->rows.items[row].node = node;
    return row;
}

/* `costs` is the tree's `self` or `total`. */
static void add_cost(struct gatherer *gatherer, uint32_t row, const struct tree *tree,
                     const cost_vector *costs, uint32_t node)
{
    const struct comparison *comparison = gatherer->comparison;
    const struct heap_margins *margins = &comparison->margins[tree - comparison->trees];
    const uint64_t *by_metric = costs->items + node * tree->metric_count;
    uint64_t cost = by_metric[tree->selection->metric];
    double *sum = vector_slot(&gatherer->run_costs, row);

    if (cost && *sum <= 0)
        vector_push(&gatherer->touched, row);
    *sum += (double)cost;
    *vector_slot(&gatherer->run_variances, row) +=
        (double)by_metric[margins->variance_metric] * margins->unseen;
}

/* Adds up the run whose stacks are under `top`. Returns the reference function's cost in it. */
static double gather_run(struct gatherer *gatherer, const struct tree *tree, uint32_t top)
{
    const struct comparison_options *options = &gatherer->comparison->options;
    AUTO_VECTOR id_vector path = {0};
    AUTO_VECTOR id_vector times_on_path = {0};
    size_t reference_depth = SIZE_MAX;
    double reference_cost = 0;
    size_t depth = 0;
    bool enter = true;

    add_cost(gatherer, 0, tree, &tree->total, top);
    for (uint32_t node = top;
         (node = tree_next(tree, node, enter, &depth)) && (ssize_t)depth > 0;) {
        const struct scope_facts *scope = facts_of(gatherer, tree, node);
        while (path.count >= depth)
            times_on_path.items[path.items[--path.count]]--;
        uint32_t parent = options->by_path && path.count ? *vector_last(&path) : 0;
        enter = !gatherer->knows_rows ||
                map_get(&gatherer->row_by_key, pair_key(parent, scope->match.key));
        if (!enter)
            continue;
        uint32_t row = row_for(gatherer, parent, scope->match, tree, node);
        vector_push(&path, row);
        bool is_outermost = (*vector_slot(&times_on_path, row))++ == 0;
        if (!options->by_path && !options->uses_total)
            add_cost(gatherer, row, tree, &tree->self, node);
        else if (is_outermost)
            add_cost(gatherer, row, tree, &tree->total, node);
        if (depth <= reference_depth)
            reference_depth = scope->is_reference ? depth : SIZE_MAX;
        if (depth == reference_depth)
            reference_cost += (double)tree_total(tree, node);
    }
    return reference_cost;
}

static void end_run(struct gatherer *gatherer, enum side side, double scale)
{
    vector_each (row, &gatherer->touched) {
        series_add(&gatherer->comparison->rows.items[*row].costs[side],
                   gatherer->run_costs.items[*row] * scale);
        gatherer->comparison->rows.items[*row].heap_variances[side] +=
            gatherer->run_variances.items[*row] * scale * scale;
        gatherer->run_costs.items[*row] = 0;
        gatherer->run_variances.items[*row] = 0;
    }
    gatherer->touched.count = 0;
}

static bool gather_side(struct gatherer *gatherer, enum side side, struct error *error)
{
    struct comparison *comparison = gatherer->comparison;
    const struct tree *tree = &comparison->trees[side];
    const char *reference = comparison->options.relative_to;
    size_t ranks =
        comparison->options.divides_by_ranks ? take_census(tree->selection->profile).ranks : 0;
    uint32_t top = tree->grouping & BY_RUN ? tree->nodes.items[0].first_child : 0;

    do {
        double cost = gather_run(gatherer, tree, top);
        if (cost > 0)
            series_add(&gatherer->reference_costs[side], cost);
        if (gatherer->usual_reference_cost <= 0)
            gatherer->usual_reference_cost = cost;
        double scale = cost > 0 ? gatherer->usual_reference_cost / cost : 1;
        end_run(gatherer, side, scale / (double)MAX(ranks, 1));
        top = tree->nodes.items[top].next_sibling;
    } while (top);
    return !reference || gatherer->reference_costs[side].count == comparison->runs[side] ||
           fail(error, "a run of the %s profile has no samples in a function named '%s'",
                side == BEFORE ? "first" : "second", reference);
}

/* The cost that one sample stands for. */
static double mean_sample_weight(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    uint64_t period = profile->metrics.items[selection->metric].period;
    uint64_t least = UINT64_MAX;
    bool is_imported = false;
    struct series weights = {0};
    /* A second metric's rows do not count as samples, but unlike accounted time they have stacks.
     */
    struct series copied_weights = {0};

    vector_each (sample, &profile->samples) {
        is_imported |= sample->quality == QUALITY_IMPORTED;
        if (sample->metric != selection->metric || !sample->weight)
            continue;
        least = MIN(least, sample->weight);
        if (sample->quality != QUALITY_NOT_A_SAMPLE)
            series_add(&weights, (double)sample->weight);
        else if (profile->nodes.items[sample->stack].parent)
            series_add(&copied_weights, (double)sample->weight);
    }
    /* Other tools add samples up, so one sample is their period, or at most the lightest row. */
    if (is_imported && least != UINT64_MAX)
        return (double)(period ? period : least);
    return series_mean(weights.count ? weights : copied_weights);
}

/* A run in which a row had no cost counts as a zero. */
static struct estimate estimate_cost(const struct gatherer *gatherer, enum side side,
                                     struct series costs, double sample_weight)
{
    double runs = (double)gatherer->comparison->runs[side];
    double reference_cost = series_mean(gatherer->reference_costs[side]);

    costs.count = gatherer->comparison->runs[side];
    double mean = series_mean(costs);
    /* Runs that happen to agree exactly are still no finer than one sample. */
    if (gatherer->comparison->knows_spread)
        return (struct estimate){
            .mean = mean,
            .variance = fmax(series_variance(costs), sample_weight * sample_weight) / runs,
            .freedom = runs - 1};
    /* A count of samples is its own variance. The reference function's count is as uncertain. */
    double variance = fmax(mean, sample_weight) * sample_weight;
    if (reference_cost > 0)
        variance = variance * gatherer->usual_reference_cost / reference_cost +
                   mean * mean * sample_weight / reference_cost;
    return (struct estimate){
        .mean = mean, .variance = variance / runs, .freedom = UNLIMITED_FREEDOM};
}

/* The heap's samples know their own variance, which is zero where every block was picked. */
static struct estimate estimate_heap_cost(const struct gatherer *gatherer, enum side side,
                                          const struct compared_row *row)
{
    double runs = (double)gatherer->comparison->runs[side];
    struct estimate estimate = estimate_cost(gatherer, side, row->costs[side], 0);

    estimate.variance = fmax(estimate.variance, row->heap_variances[side] / (runs * runs));
    return estimate;
}

static void set_margin(struct change *change, double risk)
{
    change->margin = margin_of_difference(change->sides[BEFORE], change->sides[AFTER], risk);
}

static void compare_times(const struct gatherer *gatherer)
{
    struct comparison *comparison = gatherer->comparison;
    const struct gatherer unscaled = {.comparison = comparison};

    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        const struct profile *profile = comparison->trees[side].selection->profile;
        struct run whole = add_up_runs(profile);
        struct series elapsed = {0};
        struct series cpu = {0};
        for (size_t i = 0; i < comparison->runs[side]; i++) {
            const struct run *run = comparison->runs[side] > 1 ? &profile->runs.items[i] : &whole;
            series_add(&elapsed, (double)run->elapsed_us);
            series_add(&cpu, (double)(run->user_us + run->system_us));
        }
        comparison->elapsed_us.sides[side] = estimate_cost(&unscaled, side, elapsed, 0);
        comparison->cpu_us.sides[side] = estimate_cost(&unscaled, side, cpu, 0);
    }
    set_margin(&comparison->elapsed_us, RISK);
    set_margin(&comparison->cpu_us, RISK);
}

static bool row_has_share(const struct comparison *comparison, const struct compared_row *row,
                          double share)
{
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        double cost = row->change.sides[side].mean;
        if (cost > 0 && cost >= share * whole_change(comparison)->sides[side].mean)
            return true;
    }
    return false;
}

static void list_notable_rows(struct comparison *comparison)
{
    const struct compared_row *rows = comparison->rows.items;
    AUTO_VECTOR VECTOR(struct ranked) by_parent = {0};
    AUTO_VECTOR id_vector pending = {0};

    for (uint32_t row = 1; row < comparison->rows.count; row++) {
        if (row_has_share(comparison, &rows[row], comparison->options.least_share))
            vector_push(&by_parent,
                        {.key = (uint64_t)fabs(change_size(&rows[row].change)), .index = row});
    }
    vector_sort_by_key(&by_parent);
    vector_each (item, &by_parent)
        item->key = rows[item->index].parent;
    vector_sort_by_key(&by_parent);
    for (uint32_t row = 0;; vector_push(&comparison->notable, row)) {
        for (size_t i = row ? vector_count_up_to(&by_parent, row - 1) : 0;
             i < by_parent.count && by_parent.items[i].key == row; i++)
            vector_push(&pending, by_parent.items[i].index);
        if (!pending.count)
            return;
        row = pending.items[--pending.count];
    }
}

/* Every byte read or written is counted, by file. Only their stacks are sampled. */
static bool is_counted_exactly(const struct tree *tree, bool is_whole)
{
    const struct selection *selection = tree->selection;

    return (is_whole || (tree->grouping & GROUPS_CODE) == BY_IO_FILE) && !selection->is_partial &&
           io_metric_label(selection->profile, selection->metric);
}

static void estimate_changes(const struct gatherer *gatherer)
{
    struct comparison *comparison = gatherer->comparison;

    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        double sample_weight = comparison->sample_weights[side];
        vector_each (row, &comparison->rows) {
            bool is_exact =
                is_counted_exactly(&comparison->trees[side], row == comparison->rows.items);
            row->change.sides[side] =
                comparison->margins[side].variance_metric
                    ? estimate_heap_cost(gatherer, side, row)
                    : estimate_cost(gatherer, side, row->costs[side], is_exact ? 1 : sample_weight);
        }
    }
    list_notable_rows(comparison);
    /* Among many rows one would differ by chance, so they share the risk (Bonferroni's rule). */
    double risk = RISK / (double)(comparison->notable.count + 1);
    set_margin(&comparison->rows.items[0].change, risk);
    vector_each (row, &comparison->notable)
        set_margin(&comparison->rows.items[*row].change, risk);
}

static const char *unit_of(const struct selection *selection)
{
    return profile_text(selection->profile,
                        selection->profile->metrics.items[selection->metric].unit);
}

bool comparison_init(struct comparison *comparison, const struct selection *const sides[SIDE_COUNT],
                     const struct comparison_options *options, struct error *error)
{
    CLEANUP(gatherer_deinit)
    struct gatherer gatherer = {.comparison = comparison, .matching = &comparison->matching};

    *comparison = (struct comparison){.options = *options};
    if (strcmp(unit_of(sides[BEFORE]), unit_of(sides[AFTER])) != 0)
        return fail(error, "the first profile counts in '%s' and the second in '%s'",
                    unit_of(sides[BEFORE]), unit_of(sides[AFTER]));
    matching_init(&comparison->matching, sides[BEFORE]->profile, sides[AFTER]->profile);
    vector_resize(&comparison->rows, 1);
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        const struct profile *profile = sides[side]->profile;
        comparison->runs[side] =
            profile->runs.items[0].flags & RUN_HAS_RANK ? 1 : profile->runs.count;
        comparison->sample_weights[side] = mean_sample_weight(sides[side]);
        struct heap_margins *margins = &comparison->margins[side];
        tree_init(&comparison->trees[side],
                  heap_margins_init(margins, sides[side]) ? &margins->selection : sides[side],
                  options->grouping | FOLDS_RECURSION | (comparison->runs[side] > 1 ? BY_RUN : 0));
    }
    comparison->knows_spread = comparison->runs[BEFORE] > 1 && comparison->runs[AFTER] > 1;
    if (!gather_side(&gatherer, BEFORE, error) || !gather_side(&gatherer, AFTER, error))
        return false;
    estimate_changes(&gatherer);
    compare_times(&gatherer);
    return true;
}

static void make_rows_of_large_paths(struct gatherer *gatherer, const struct tree *tree)
{
    double share = gatherer->comparison->options.least_share * FOLLOWED_PART;
    size_t runs = gatherer->comparison->runs[tree - gatherer->comparison->trees];
    double least = share * (double)tree_total(tree, 0) / (double)runs;
    AUTO_VECTOR id_vector path = {0};
    bool enter = true;
    size_t depth = 0;

    vector_resize(&path, 1);
    for (uint32_t node = 0; (node = tree_next(tree, node, enter, &depth));) {
        uint32_t row = 0;
        enter = (double)tree_total(tree, node) >= least;
        if (enter && tree_scope(tree, node)->has_code)
            row = row_for(gatherer, path.items[depth - 1], facts_of(gatherer, tree, node)->match,
                          tree, node);
        *vector_slot(&path, depth) = row;
    }
}

void comparison_init_paths(struct comparison *paths, struct comparison *comparison)
{
    CLEANUP(gatherer_deinit)
    struct gatherer gatherer = {.comparison = paths, .matching = &comparison->matching};
    struct error cannot_fail;

    *paths = *comparison;
    paths->is_borrower = paths->options.by_path = true;
    paths->rows = (__typeof__(paths->rows)){0};
    paths->notable = (id_vector){0};
    vector_resize(&paths->rows, 1);
    /* The reference function counts on its small paths too. */
    gatherer.knows_rows = !paths->options.relative_to;
    for (int side = BEFORE; side < SIDE_COUNT; side++)
        make_rows_of_large_paths(&gatherer, &paths->trees[side]);
    for (int side = BEFORE; side < SIDE_COUNT; side++)
        gather_side(&gatherer, side, &cannot_fail);
    paths->matching = comparison->matching;
    estimate_changes(&gatherer);
}

void comparison_deinit(struct comparison *comparison)
{
    vector_deinit(&comparison->rows);
    vector_deinit(&comparison->notable);
    if (comparison->is_borrower)
        return;
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        tree_deinit(&comparison->trees[side]);
        heap_margins_deinit(&comparison->margins[side]);
    }
    matching_deinit(&comparison->matching);
}
