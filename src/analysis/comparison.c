#include "analysis/comparison.h"

#include "analysis/census.h"
#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/text.h"

#include <math.h>
#include <sys/param.h>

/* The chance that any of a comparison's intervals misses. */
#define RISK 0.05
#define KNOWN_VARIANCE 1e9 /* as degrees of freedom */

struct matcher {
    struct comparison *comparison;
    const struct comparison_options *options;
    struct interner keys;
    struct map row_by_key;
    struct map key_has_file;
    VECTOR(double) of_run; /* each row's cost in the run at hand */
    id_vector touched;
};

static bool has_same_build(const struct profile *profile, uint32_t module,
                           const struct profile *other)
{
    const char *build_id = profile_text(profile, profile->modules.items[module].build_id);

    vector_each (candidate, &other->modules) {
        if (*build_id && strcmp(profile_text(other, candidate->build_id), build_id) == 0)
            return true;
    }
    return false;
}

char *matching_key(const struct tree *tree, const struct scope *scope,
                   const struct selection *other)
{
    const struct profile *profile = tree->selection->profile;
    uint32_t module = scope_module(tree, scope);
    AUTO_FREE char *name = scope_name(tree, scope, true);

    /* An address means nothing in another build. */
    if (scope->function && function_is_unnamed(profile, scope->function))
        return has_same_build(profile, module, other->profile)
                   ? format_text("%s%s",
                                 profile_text(profile, profile->modules.items[module].build_id),
                                 name + strlen(module_label(profile, module)))
                   : format_text("[unnamed in %s]", module_label(profile, module));
    return scope->line ? format_text("%s\n%u", name, scope->line) : copy_text(name);
}

/* Static functions that share a name are told apart by their files. */
static void note_namesakes(const struct tree *tree, struct interner *keys, struct map *namesakes)
{
    const struct profile *profile = tree->selection->profile;
    CLEANUP(map_deinit) struct map file_of_name = {0};

    vector_each (function, &profile->functions) {
        uint32_t name = intern(keys, profile_text(profile, function->name));
        uint32_t file = intern(keys, base_name(profile_text(profile, function->file)));
        if (file && map_get_or_put(&file_of_name, name, file) != file)
            map_put(namesakes, name, true);
    }
}

static uint32_t *keys_of_scopes(struct matcher *matcher, enum side side,
                                const struct map *namesakes)
{
    const struct tree *tree = &matcher->comparison->trees[side];
    uint32_t *keys = allocate(tree->scopes.count, sizeof *keys);

    for (size_t i = 1; i < tree->scopes.count; i++) {
        const struct scope *scope = &tree->scopes.items[i];
        AUTO_FREE char *key =
            scope->has_code ? matching_key(tree, scope, matcher->comparison->trees[!side].selection)
                            : NULL;
        keys[i] = intern(&matcher->keys, key);
        if (key && map_get(namesakes, keys[i])) {
            AUTO_FREE char *with_file =
                format_text("%s\n%s", key, base_name(scope_position(tree, scope).path));
            keys[i] = intern(&matcher->keys, with_file);
            map_put(&matcher->key_has_file, keys[i], true);
        }
    }
    return keys;
}

static uint32_t row_for(struct matcher *matcher, uint32_t parent, uint32_t key,
                        const struct tree *tree, uint32_t node)
{
    struct comparison *comparison = matcher->comparison;
    uint32_t row =
        map_get_or_put(&matcher->row_by_key, pair_key(parent, key), comparison->rows.count);

    if (row == comparison->rows.count)
        vector_push(&comparison->rows, {.parent = parent,
                                        .depth = comparison->rows.items[parent].depth + 1,
                                        .has_namesake = map_get(&matcher->key_has_file, key)});
    comparison->rows.items[row].tree = tree;
    comparison->rows.items[row].node = node;
    return row;
}

static void add_cost(struct matcher *matcher, uint32_t row, uint64_t cost)
{
    double *sum = vector_slot(&matcher->of_run, row);

    if (cost && *sum <= 0)
        vector_push(&matcher->touched, row);
    *sum += (double)cost;
}

/* Adds up the subtree of one run, or the whole tree for node 0. Returns the yardstick's cost in it.
 */
static double gather_run(struct matcher *matcher, const struct tree *tree, const uint32_t *keys,
                         const bool *is_yardstick, uint32_t top)
{
    const struct comparison_options *options = matcher->options;
    AUTO_VECTOR id_vector path = {0};
    AUTO_VECTOR id_vector times_on_path = {0};
    size_t yardstick_depth = SIZE_MAX;
    double yardstick = 0;
    size_t depth = 0;

    add_cost(matcher, 0, tree_total(tree, top));
    for (uint32_t node = top; (node = tree_next(tree, node, true, &depth)) && (ssize_t)depth > 0;) {
        uint32_t scope = tree->nodes.items[node].scope;
        while (path.count >= depth)
            times_on_path.items[path.items[--path.count]]--;
        uint32_t row = row_for(matcher, options->by_path && path.count ? *vector_last(&path) : 0,
                               keys[scope], tree, node);
        vector_push(&path, row);
        bool is_outermost = (*vector_slot(&times_on_path, row))++ == 0;
        add_cost(matcher, row,
                 !options->by_path && !options->uses_total ? tree_self(tree, node)
                 : is_outermost                            ? tree_total(tree, node)
                                                           : 0);
        yardstick_depth = depth <= yardstick_depth ? SIZE_MAX : yardstick_depth;
        if (is_yardstick[scope] && yardstick_depth == SIZE_MAX) {
            yardstick += (double)tree_total(tree, node);
            yardstick_depth = depth;
        }
    }
    return yardstick;
}

static void end_run(struct matcher *matcher, enum side side, double scale)
{
    vector_each (row, &matcher->touched) {
        series_add(&matcher->comparison->rows.items[*row].costs[side],
                   matcher->of_run.items[*row] * scale);
        matcher->of_run.items[*row] = 0;
    }
    matcher->touched.count = 0;
}

/* `*usual` is the yardstick's cost in the first run of all, which every run is scaled to. */
static bool gather_side(struct matcher *matcher, enum side side, const struct map *namesakes,
                        double *usual, struct error *error)
{
    const struct tree *tree = &matcher->comparison->trees[side];
    const char *wanted = matcher->options->relative_to;
    size_t ranks = matcher->options->divides_by_ranks
                       ? MAX(take_census(tree->selection->profile).ranks, 1)
                       : 1;
    AUTO_FREE uint32_t *keys = keys_of_scopes(matcher, side, namesakes);
    AUTO_FREE bool *is_yardstick = allocate(tree->scopes.count, sizeof *is_yardstick);

    for (size_t i = 1; wanted && i < tree->scopes.count; i++) {
        AUTO_FREE char *name = scope_name(tree, &tree->scopes.items[i], true);
        AUTO_FREE char *label = scope_name(tree, &tree->scopes.items[i], false);
        is_yardstick[i] = !strcmp(name, wanted) || !strcmp(label, wanted);
    }
    uint32_t top = tree->grouping & BY_RANK ? tree->nodes.items[0].first_child : 0;
    do {
        double yardstick = gather_run(matcher, tree, keys, is_yardstick, top);
        if (wanted && yardstick <= 0)
            return fail(error, "a run of the %s profile has no samples in a function named '%s'",
                        side == BEFORE ? "first" : "second", wanted);
        *usual = *usual > 0 ? *usual : yardstick;
        end_run(matcher, side, (wanted ? *usual / yardstick : 1) / (double)ranks);
    } while (top && (top = tree->nodes.items[top].next_sibling));
    return true;
}

/* `grain` is what one sample stands for. Runs that happen to agree exactly are still no finer than
 * that. */
static struct estimate estimate_of(struct series series, size_t runs, bool knows_spread,
                                   double grain)
{
    series.count = runs;
    if (knows_spread)
        return (struct estimate){series_mean(series),
                                 fmax(series_variance(series), grain * grain) / (double)runs,
                                 (double)runs - 1};
    return (struct estimate){series_mean(series),
                             fmax(series_mean(series), grain) * grain / (double)runs,
                             KNOWN_VARIANCE};
}

static double grain_of(const struct selection *selection)
{
    struct series weights = {0};

    vector_each (sample, &selection->profile->samples) {
        if (sample->metric == selection->metric && sample->quality)
            series_add(
                &weights,
                sample->quality == QUALITY_IMPORTED
                    ? MAX((double)selection->profile->metrics.items[sample->metric].period, 1)
                    : (double)sample->weight);
    }
    return series_mean(weights);
}

static void compare_times(struct comparison *comparison)
{
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        const struct profile *profile = comparison->trees[side].selection->profile;
        struct run whole = take_census(profile).sums;
        struct series elapsed = {0};
        struct series cpu = {0};
        for (size_t i = 0; i < comparison->runs[side]; i++) {
            const struct run *run = comparison->runs[side] > 1 ? &profile->runs.items[i] : &whole;
            series_add(&elapsed, (double)run->elapsed);
            series_add(&cpu, (double)(run->user + run->system_time));
        }
        comparison->elapsed.sides[side] =
            estimate_of(elapsed, elapsed.count, comparison->knows_spread, 0);
        comparison->cpu.sides[side] = estimate_of(cpu, cpu.count, comparison->knows_spread, 0);
    }
    comparison->elapsed.margin = margin_of_difference(comparison->elapsed.sides[BEFORE],
                                                      comparison->elapsed.sides[AFTER], RISK);
    comparison->cpu.margin =
        margin_of_difference(comparison->cpu.sides[BEFORE], comparison->cpu.sides[AFTER], RISK);
}

bool row_is_notable(const struct comparison *comparison, const struct compared_row *row,
                    double least_share)
{
    const struct change *whole = &comparison->rows.items[0].change;

    return (row->change.sides[BEFORE].mean > 0 &&
            row->change.sides[BEFORE].mean >= least_share * whole->sides[BEFORE].mean) ||
           (row->change.sides[AFTER].mean > 0 &&
            row->change.sides[AFTER].mean >= least_share * whole->sides[AFTER].mean);
}

static void estimate_changes(struct comparison *comparison, double least_share)
{
    size_t notable = 0;

    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        double grain = grain_of(comparison->trees[side].selection);
        vector_each (row, &comparison->rows)
            row->change.sides[side] = estimate_of(row->costs[side], comparison->runs[side],
                                                  comparison->knows_spread, grain);
    }
    vector_each (row, &comparison->rows)
        notable += row_is_notable(comparison, row, least_share);
    /* Among many rows, one would differ by chance, so they share the risk. */
    vector_each (row, &comparison->rows)
        row->change.margin = margin_of_difference(
            row->change.sides[BEFORE], row->change.sides[AFTER], RISK / (double)MAX(notable, 1));
}

bool comparison_init(struct comparison *comparison, const struct selection *const sides[SIDE_COUNT],
                     const struct comparison_options *options, struct error *error)
{
    struct matcher matcher = {.comparison = comparison, .options = options};
    CLEANUP(map_deinit) struct map namesakes = {0};
    double usual = 0;

    *comparison = (struct comparison){0};
    interner_init(&matcher.keys);
    vector_resize(&comparison->rows, 1);
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        const struct profile *profile = sides[side]->profile;
        comparison->runs[side] =
            profile->runs.items[0].flags & RUN_HAS_RANK ? 1 : profile->runs.count;
        tree_init(&comparison->trees[side], sides[side],
                  options->grouping | FOLDS_RECURSION | (comparison->runs[side] > 1 ? BY_RANK : 0));
        note_namesakes(&comparison->trees[side], &matcher.keys, &namesakes);
    }
    comparison->knows_spread = comparison->runs[BEFORE] > 1 && comparison->runs[AFTER] > 1;
    bool is_gathered = gather_side(&matcher, BEFORE, &namesakes, &usual, error) &&
                       gather_side(&matcher, AFTER, &namesakes, &usual, error);
    estimate_changes(comparison, options->least_share);
    compare_times(comparison);
    interner_deinit(&matcher.keys);
    map_deinit(&matcher.row_by_key);
    map_deinit(&matcher.key_has_file);
    vector_deinit(&matcher.of_run);
    vector_deinit(&matcher.touched);
    return is_gathered;
}

void comparison_deinit(struct comparison *comparison)
{
    for (int side = BEFORE; side < SIDE_COUNT; side++)
        tree_deinit(&comparison->trees[side]);
    vector_deinit(&comparison->rows);
}
