/* Small profiles for the tests of analysis. A stack is written outermost first, as "main;solve". */
#pragma once

#include "analysis/scope_label.h"
#include "base/text.h"
#include "test.h"

#include <math.h>

#define assert_near(actual, expected, share)                                                       \
    assert_true(fabs((double)(actual) - (double)(expected)) <= fabs((double)(expected)) * (share))

static inline void begin_profile(struct profile *profile)
{
    profile_init(profile);
    profile_metric(profile, CPU_TIME_METRIC, TIME_UNIT, 1);
}

static inline uint32_t add_thread(struct profile *profile, const char *name)
{
    return vector_push(&profile->threads, {.process = profile->processes.count - 1,
                                           .tid = 100 + profile->threads.count,
                                           .name = profile_string(profile, name)});
}

/* Adds a run that ended well, with one process, and gives its thread. */
static inline uint32_t add_run(struct profile *profile)
{
    uint32_t run = vector_push(&profile->runs, {.flags = RUN_FINISHED | RUN_HAS_STATUS});

    vector_push(&profile->processes, {.run = run, .pid = 100 + run});
    return add_thread(profile, "main");
}

static inline uint32_t module_named(struct profile *profile, const char *path)
{
    uint32_t string = profile_string(profile, path);

    for (uint32_t id = 1; id < profile->modules.count; id++) {
        if (profile->modules.items[id].path == string)
            return id;
    }
    return profile_add_module(profile, (struct module){.path = string});
}

/* A frame is a marker's name, or NAME, NAME@MODULE or NAME@MODULE@FILE. */
static inline uint32_t location_named(struct profile *profile, char *frame)
{
    uint64_t address = profile_string(profile, frame);
    const char *name = strsep(&frame, "@");
    const char *module = frame ? strsep(&frame, "@") : "app";
    struct function function = {.name = profile_string(profile, name),
                                .file = profile_string(profile, frame)};
    uint32_t location = 0;

    for (enum marker marker = 0; marker < MARKER_COUNT; marker++) {
        if (strcmp(name, marker_name(marker)) == 0)
            location = profile_marker_location(profile, marker);
    }
    if (!location) {
        function.module = module_named(profile, module);
        location = profile_location(
            profile, (struct location){.module = function.module, .address = address});
    }
    profile_set_frame(
        profile, location,
        profile_frame(profile, (struct frame){.function = profile_function(profile, function)}));
    return location;
}

static inline struct sample *add_sample(struct profile *profile, uint32_t thread, const char *stack,
                                        uint64_t weight)
{
    AUTO_FREE char *copy = copy_text(stack);
    uint32_t node = 0;

    for (char *rest = copy; rest;)
        node = profile_node(profile, node, location_named(profile, strsep(&rest, ";")));
    vector_push(&profile->samples,
                {.weight = weight, .thread = thread, .stack = node, .quality = QUALITY_IMPORTED});
    return vector_last(&profile->samples);
}

static inline void select_with(struct selection *selection, struct profile *profile,
                               struct filter filter)
{
    struct error error;

    assert_true(selection_init(selection, profile, &filter, &error));
}

/* The child of a node that has this name, or 0. */
static inline uint32_t child_named(const struct tree *tree, uint32_t node, const char *name)
{
    for (node = tree->nodes.items[node].first_child; node;
         node = tree->nodes.items[node].next_sibling) {
        AUTO_FREE char *own = scope_name(tree, tree_scope(tree, node), true);
        if (strcmp(own, name) == 0)
            break;
    }
    return node;
}
