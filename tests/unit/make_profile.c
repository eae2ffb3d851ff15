/* make_profile FILE SAMPLES STACKS [RANK]: writes a made-up profile of a large program. The stacks
 * depend on their number alone, so the ranks of a job share them.
 * make_profile --again PROFILE FILE...: writes a profile to each file as another run.
 * With --again-unblamed, the copies have no caused-wait. With --again-as-ranks, they are a job. */
#include "base/file.h"
#include "base/text.h"
#include "formats/profile_file.h"
#include "profile/writer.h"

#include <fcntl.h>

#define FUNCTIONS 5000
#define CALL_SITES 4
#define THREADS 8
#define PERIOD 1003
#define MOST_DEPTH 40

static void add_code(struct profile *profile)
{
    uint32_t module =
        profile_add_module(profile, (struct module){.path = profile_string(profile, "/made/up/app"),
                                                    .names = NAMES_DEBUG_INFO});
    AUTO_VECTOR id_vector rows = {0};

    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        AUTO_FREE char *name =
            format_text("engine::Part%u<double>::step_%u(int, char const*)", i % 97, i);
        AUTO_FREE char *file = format_text("/made/up/part%u.cpp", i % 97);
        struct source_function function = {
            .name = name, .file = file, .line = i * 10 + 1, .number = i};
        for (uint32_t site = 0; site < CALL_SITES; site++) {
            uint32_t location =
                vector_push(&profile->locations, {.module = module,
                                                  .kind = LOCATION_RETURN,
                                                  .address = 0x1000 + i * 0x100 + site * 0x10});
            profile_name_location(profile, location,
                                  &(struct source_frame){.function = &function,
                                                         .file = file,
                                                         .line = function.line + site + 1},
                                  1, &rows);
        }
    }
}

static void add_stacks(struct profile *profile, size_t count, id_vector *leaves)
{
    AUTO_VECTOR id_vector depths = {0};
    unsigned seed = 1;

    vector_push(&depths, 0);
    while (leaves->count < count) {
        uint32_t node = (uint32_t)rand_r(&seed) % profile->nodes.count;
        if (depths.items[node] > MOST_DEPTH)
            continue;
        for (int more = 1 + rand_r(&seed) % 3; more; more--) {
            uint32_t depth = depths.items[node] + 1;
            node =
                profile_node(profile, node, 1 + (uint32_t)rand_r(&seed) % (FUNCTIONS * CALL_SITES));
            *vector_slot(&depths, node) = depth;
        }
        vector_push(leaves, node);
    }
}

/* Copies of one run count once, so each of these is given an identity of its own. */
static bool write_as_new_runs(const char *original, char **paths, const char *option)
{
    CLEANUP(profile_deinit) struct profile profile;
    struct error error;

    profile_init(&profile);
    bool is_well = read_profile(&profile, original, NULL, &error);
    if (is_well && ends_with(option, "-unblamed") && profile_has_inferred_metric(&profile))
        profile.metrics.count--;
    for (uint32_t rank = 0; is_well && *paths; paths++, rank++) {
        AUTO_CLOSE int file = open(*paths, O_WRONLY | O_CREAT | O_TRUNC, 0600);
        vector_each (run, &profile.runs)
            run->identity++;
        if (ends_with(option, "-as-ranks")) {
            profile.runs.items[0].flags |= RUN_HAS_RANK;
            profile.runs.items[0].rank = rank;
            profile.runs.items[0].rank_count = 0;
        }
        is_well = profile_write(file, &profile, &error);
    }
    return is_well;
}

int main(int count, char **arguments)
{
    if (count < 4)
        return 2;
    if (starts_with(arguments[1], "--again"))
        return !write_as_new_runs(arguments[2], arguments + 3, arguments[1]);
    AUTO_CLOSE int file = open(arguments[1], O_WRONLY | O_CREAT | O_TRUNC, 0600);
    size_t samples = strtoull(arguments[2], NULL, 10);
    uint32_t rank = count > 4 ? strtoul(arguments[4], NULL, 10) : 0;
    CLEANUP(profile_deinit) struct profile profile;
    AUTO_VECTOR id_vector leaves = {0};
    unsigned seed = rank + 2;
    struct error error;

    profile_init(&profile);
    uint32_t name = profile_string(&profile, "app");
    vector_push(&profile.runs, {.command = name,
                                .flags = RUN_FINISHED | (count > 4 ? RUN_HAS_RANK : 0),
                                .rank = rank,
                                .elapsed_us = (samples / THREADS + 1) * PERIOD});
    vector_push(&profile.processes, {.pid = 100 + rank, .name = name});
    for (uint32_t i = 0; i < THREADS; i++)
        vector_push(&profile.threads, {.process = 1,
                                       .tid = 100 + i,
                                       .name = name,
                                       .end_us = profile.runs.items[0].elapsed_us});
    profile_metric(&profile, CPU_TIME_METRIC, TIME_UNIT, PERIOD);
    add_code(&profile);
    add_stacks(&profile, strtoull(arguments[3], NULL, 10), &leaves);
    for (size_t i = 0; i < samples && leaves.count; i++) {
        /* Every stack comes once, and then a few of them most of the time. */
        double chance = (double)rand_r(&seed) / ((double)RAND_MAX + 1);
        size_t leaf =
            i < leaves.count ? i : (size_t)(chance * chance * chance * (double)leaves.count);
        vector_push(&profile.samples, {.time_us = i / THREADS * PERIOD,
                                       .weight = PERIOD,
                                       .thread = 1 + i % THREADS,
                                       .stack = leaves.items[leaf],
                                       .quality = QUALITY_COMPLETE});
    }
    return !profile_write(file, &profile, &error);
}
