#include "profile/profile.h"

#include "profile/meaning.h"
#include "profile/schema.h"

#include <math.h>

void profile_init(struct profile *profile)
{
    *profile = (struct profile){0};
    interner_init(&profile->strings);
    for (enum table table = TABLE_STRINGS + 1; table < TABLE_COUNT; table++) {
        if (schema[table].has_none_row)
            any_vector_resize(table_rows(profile, table), 1, schema[table].row_size);
    }
}

void profile_deinit(struct profile *profile)
{
    interner_deinit(&profile->strings);
    for (enum table table = TABLE_STRINGS + 1; table < TABLE_COUNT; table++) {
        vector_deinit(table_rows(profile, table));
        vector_deinit(&profile->saved[table].changed);
    }
    row_index_deinit(&profile->location_index);
    row_index_deinit(&profile->function_index);
    row_index_deinit(&profile->frame_index);
    row_index_deinit(&profile->loop_index);
    row_index_deinit(&profile->source_index);
    map_deinit(&profile->node_index);
    vector_deinit(&profile->thread_teams);
    map_deinit(&profile->outlined_functions);
}

static void mark_changed(struct profile *profile, enum table table, uint32_t row)
{
    id_vector *changed = &profile->saved[table].changed;
    bool is_stored = row >= schema[table].has_none_row && row < profile->saved[table].count;

    if (is_stored && !(changed->count && *vector_last(changed) == row))
        vector_push(changed, row);
}

struct run *profile_edit_run(struct profile *profile, uint32_t run)
{
    mark_changed(profile, TABLE_RUNS, run);
    return &profile->runs.items[run];
}

struct metric *profile_edit_metric(struct profile *profile, uint32_t metric)
{
    mark_changed(profile, TABLE_METRICS, metric);
    return &profile->metrics.items[metric];
}

struct module *profile_edit_module(struct profile *profile, uint32_t module)
{
    mark_changed(profile, TABLE_MODULES, module);
    return &profile->modules.items[module];
}

void profile_set_frame(struct profile *profile, uint32_t location, uint32_t frame)
{
    mark_changed(profile, TABLE_LOCATION_FRAMES, location);
    *vector_slot(&profile->location_frames, location) = frame;
}

void profile_set_loop(struct profile *profile, uint32_t location, uint32_t loop)
{
    mark_changed(profile, TABLE_LOCATION_LOOPS, location);
    *vector_slot(&profile->location_loops, location) = loop;
}

uint32_t profile_metric(struct profile *profile, const char *name, const char *unit,
                        uint64_t period)
{
    struct metric wanted = {.name = profile_string(profile, name), .period = period};

    wanted.unit = profile_string(profile, unit);
    for (uint32_t id = 0; id < profile->metrics.count; id++) {
        const struct metric *metric = &profile->metrics.items[id];
        if (metric->name != wanted.name || metric->unit != wanted.unit)
            continue;
        if (metric->period != period)
            profile_edit_metric(profile, id)->period = 0;
        return id;
    }
    complete_metric(profile, &wanted);
    return vector_push(&profile->metrics, wanted);
}

void profile_declare_caused_wait(struct profile *profile)
{
    uint32_t metric = profile_metric(profile, CAUSED_WAIT_METRIC, TIME_UNIT, 0);

    profile_edit_metric(profile, metric)->combining = COMBINING_INFERRED;
}

bool profile_has_inferred_metric(const struct profile *profile)
{
    vector_each (metric, &profile->metrics) {
        if (metric->combining == COMBINING_INFERRED)
            return true;
    }
    return false;
}

uint32_t profile_add_module(struct profile *profile, struct module module)
{
    complete_module(profile, &module);
    return vector_push(&profile->modules, module);
}

uint32_t profile_location(struct profile *profile, struct location location)
{
    return row_intern(&profile->location_index, &profile->locations, location);
}

uint32_t profile_function(struct profile *profile, struct function function)
{
    complete_function(profile, &function);
    return row_intern(&profile->function_index, &profile->functions, function);
}

uint32_t profile_frame(struct profile *profile, struct frame frame)
{
    return row_intern(&profile->frame_index, &profile->frames, frame);
}

uint32_t profile_loop(struct profile *profile, struct loop loop)
{
    return row_intern(&profile->loop_index, &profile->loops, loop);
}

/* Most nodes are added in chains, each the only child of the one before. Those need no index. */
uint32_t profile_node(struct profile *profile, uint32_t parent, uint32_t location)
{
    uint32_t next = profile->nodes.count;
    uint32_t node = parent + 1;

    if (node != next && (profile->nodes.items[node].parent != parent ||
                         profile->nodes.items[node].location != location))
        node = map_get_or_put(&profile->node_index, pair_key(parent, location), next);
    if (node == next)
        vector_push(&profile->nodes, {.parent = parent, .location = location});
    return node;
}

void profile_forget_nodes(struct profile *profile)
{
    profile->nodes.count = 1;
    map_deinit(&profile->node_index);
}

bool profile_has_openmp(const struct profile *profile)
{
    for (uint32_t id = 1; id < profile->modules.count; id++) {
        struct module module = profile->modules.items[id];
        complete_module(profile, &module);
        if (module.role == ROLE_OPENMP)
            return true;
    }
    return false;
}

uint32_t profile_marker_location(struct profile *profile, enum marker marker)
{
    uint32_t *location = &profile->marker_locations[marker];

    if (!*location)
        *location = vector_push(&profile->locations, {.kind = LOCATION_MARKER, .address = marker});
    return *location;
}

uint32_t profile_marker_node(struct profile *profile, uint32_t parent, enum marker marker)
{
    return profile_node(profile, parent, profile_marker_location(profile, marker));
}

static uint32_t add_source_function(struct profile *profile, uint32_t module,
                                    const struct source_function *source)
{
    struct function function = {.module = module, .line = source->line, .variant = source->variant};

    function.kind = source->is_unnamed ? FUNCTION_UNNAMED : FUNCTION_ORDINARY;
    function.name = profile_string(profile, source->name);
    function.file = profile_string(profile, source->file);
    return profile_function(profile, function);
}

static uint32_t add_frames(struct profile *profile, uint32_t location,
                           const struct source_frame *frames, size_t count,
                           id_vector *function_rows)
{
    const struct location *place = &profile->locations.items[location];
    bool is_exact = place->kind != LOCATION_FUNCTION;
    uint32_t frame = 0;

    for (size_t i = count; i-- > 0 && (is_exact || !frame);) {
        const struct source_frame *source = &frames[i];
        uint32_t *function = vector_slot(function_rows, source->function->number);
        if (!*function)
            *function = add_source_function(profile, place->module, source->function);
        struct frame row = {.function = *function, .inlined_into = frame};
        if (is_exact) {
            row.file = profile_string(profile, source->file);
            row.line = source->line;
        }
        frame = profile_frame(profile, row);
    }
    return frame;
}

void profile_name_location(struct profile *profile, uint32_t location,
                           const struct source_frame *frames, size_t count,
                           id_vector *function_rows)
{
    uint32_t frame = add_frames(profile, location, frames, count, function_rows);

    profile_set_frame(profile, location, frame);
}

void profile_place_in_loops(struct profile *profile, uint32_t location,
                            const struct loop_nest *nest, id_vector *function_rows)
{
    const struct source_frame *frames = nest->frames.items;
    uint32_t row = nest->loops.count ? 0 : profile_loop(profile, (struct loop){0});

    vector_each (loop, &nest->loops) {
        uint32_t frame = add_frames(profile, location, frames, loop->frame_count, function_rows);
        row = profile_loop(profile,
                           (struct loop){.parent = row, .frame = frame, .address = loop->header});
        frames += loop->frame_count;
    }
    profile_set_loop(profile, location, row);
}

static void label(struct profile *profile, uint32_t location, const char *name,
                  enum function_kind kind)
{
    struct function function = {.name = profile_string(profile, name),
                                .module = profile->locations.items[location].module,
                                .kind = kind};
    struct frame frame = {.function = profile_function(profile, function)};

    profile_set_frame(profile, location, profile_frame(profile, frame));
}

void profile_label_location(struct profile *profile, uint32_t location, const char *name)
{
    label(profile, location, name, FUNCTION_UNSTATED);
}

void profile_label_unnamed(struct profile *profile, uint32_t location, const char *name)
{
    label(profile, location, name, FUNCTION_UNNAMED);
}

void profile_label_io_file(struct profile *profile, uint32_t location, const char *path)
{
    label(profile, location, path, FUNCTION_IO_FILE);
}

void profile_scale_multiplexed(struct profile *profile)
{
    const double million = 1e6;
    const double most_weight = 0x1p52;

    for (uint32_t id = 0; id < profile->metrics.count; id++) {
        struct metric *metric = &profile->metrics.items[id];
        if (metric->is_scaled || !metric->unscheduled || metric->unscheduled >= million)
            continue;
        metric->is_scaled = true;
        vector_each (sample, &profile->samples) {
            if (sample->metric == id)
                sample->weight = (uint64_t)fmin(
                    round((double)sample->weight * million / (million - metric->unscheduled)),
                    most_weight);
        }
    }
}
