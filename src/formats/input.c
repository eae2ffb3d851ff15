#include "formats/input.h"

#include "analysis/disassembly.h"
#include "analysis/io_metrics.h"
#include "analysis/names.h"
#include "analysis/openmp/openmp.h"
#include "base/console.h"
#include "base/text.h"
#include "formats/reading.h"

#include <strings.h>

static bool asks_for_caused_wait(const struct filter *filter)
{
    return filter->metric && strcasecmp(filter->metric, CAUSED_WAIT_METRIC) == 0;
}

/* A profile of release 0.1.0 does not declare the metric, and has it only on request. */
static void infer_metrics(struct input *input, struct input_options *options)
{
    struct profile *profile = &input->profile;
    struct error unneeded;
    uint32_t metric;

    if (asks_for_caused_wait(&options->filter) &&
        find_metric(profile, WALL_TIME_METRIC, &metric, &unneeded) &&
        !find_metric(profile, CAUSED_WAIT_METRIC, &metric, &unneeded))
        profile_declare_caused_wait(profile);
    input->waits = find_caused_wait(profile, &options->search, options->drops_idle);
}

static bool load(struct input *input, const char *const *paths, size_t count,
                 struct input_options *options, struct error *error)
{
    CLEANUP(file_list_deinit) struct file_list list = {0};

    profile_init(&input->profile);
    input->profile.may_sum = options->needs_only_stacks &&
                             !filter_picks_samples(&options->filter) &&
                             !asks_for_caused_wait(&options->filter);
    input->label =
        count > 1 ? format_text("%s and %zu more", paths[0], count - 1) : copy_text(paths[0]);
    if (!file_list_init(&list, paths, count, error))
        return false;
    struct reading reading = {.list = &list, .end = list.files.count, .search = &options->search};
    if (!read_files(&input->profile, &reading, error) || !check_whole(&input->profile, error))
        return false;
    input->files_left_out = reading.files_left_out;
    name_all_locations(&input->profile, &options->search);
    if (options->filter.with_loops) {
        struct disassembler *disassembler = disassembler_create(&input->profile, &options->search);
        disassembler_find_loops(disassembler, &input->profile);
        disassembler_destroy(disassembler);
    }
    put_openmp_in_context(&input->profile, &options->search);
    infer_metrics(input, options);
    return derived_list_add_all(&input->derived, &input->profile, &options->formulas,
                                &options->metric_files, error);
}

/* Unless the filter names a metric, gives it the one that `find` finds, if any. */
static void prefer_metric(struct filter *filter, const struct profile *profile,
                          bool (*find)(const struct profile *profile, uint32_t *metric))
{
    uint32_t metric;

    if (!filter->metric && find(profile, &metric))
        filter->metric = profile_text(profile, profile->metrics.items[metric].name);
}

bool input_open(struct input *input, struct input_options *options, struct error *error)
{
    *input = (struct input){0};
    if (!options->paths.count) {
        options->newest_path = newest_profile(error);
        if (!options->newest_path)
            return false;
        say("reading %s", options->newest_path);
        vector_push(&options->paths, options->newest_path);
    }
    if (!load(input, options->paths.items, options->paths.count, options, error))
        return false;
    if (options->leads_with_bytes && !options->filter.io_files)
        prefer_metric(&options->filter, &input->profile, find_metric_of_bytes);
    return selection_init(&input->selection, &input->profile, &options->filter, error);
}

/* Or else the first profile's first, for the error to name. */
static const char *first_shared_metric(const struct profile *first, const struct profile *second)
{
    struct error unneeded;
    uint32_t found;

    vector_each (metric, &first->metrics) {
        if (find_metric(second, profile_text(first, metric->name), &found, &unneeded))
            return profile_text(first, metric->name);
    }
    return profile_text(first, first->metrics.items[0].name);
}

bool input_load_pair(struct input sides[2], struct input_options *options, struct error *error)
{
    if (!load(&sides[0], &options->paths.items[0], 1, options, error) ||
        !load(&sides[1], &options->paths.items[1], 1, options, error))
        return false;
    if (options->filter.io_files)
        prefer_metric(&options->filter, &sides[0].profile, find_largest_io_metric);
    if (!options->filter.metric)
        options->filter.metric = first_shared_metric(&sides[0].profile, &sides[1].profile);
    for (struct input *side = sides; side < sides + 2; side++) {
        if (!selection_init(&side->selection, &side->profile, &options->filter, error))
            return fail(error, "%s: %s", side->label, error->message);
    }
    return true;
}

void input_options_deinit(struct input_options *options)
{
    vector_deinit(&options->paths);
    vector_deinit(&options->formulas);
    vector_deinit(&options->metric_files);
    vector_deinit(&options->source_maps);
    filter_deinit(&options->filter);
    free(options->newest_path);
}

void input_deinit(struct input *input)
{
    selection_deinit(&input->selection);
    profile_deinit(&input->profile);
    derived_list_deinit(&input->derived);
    free(input->label);
}
