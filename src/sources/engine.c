#include "sources/engine.h"

#include "target/procfs.h"

#include <stdio.h>

/* Further unsampled programs are only counted. */
#define MOST_LISTED 256

void engine_deinit(struct engine *engine)
{
    vector_each (setting, &engine->settings)
        free((char *)*setting);
    vector_deinit(&engine->settings);
    vector_deinit(&engine->unsampled);
    source_deinit(&engine->source);
}

void engine_destroy(struct engine *engine)
{
    if (engine)
        engine->source.destroy(&engine->source);
}

static struct unsampled_program *find_unsampled(const struct engine *engine, const char *name,
                                                const char *reason)
{
    vector_each (listed, &engine->unsampled) {
        if (listed->reason == reason && strncmp(listed->name, name, sizeof listed->name - 1) == 0)
            return listed;
    }
    return NULL;
}

void engine_list_unsampled(struct engine *engine, uint32_t pid, const char *name,
                           const char *reason)
{
    struct unsampled_program *listed = find_unsampled(engine, name, reason);
    struct unsampled_program program = {.pid = pid, .count = 1, .reason = reason};

    engine->unsampled_programs++;
    snprintf(program.name, sizeof program.name, "%s", name);
    if (listed)
        listed->count++;
    else if (engine->unsampled.count < MOST_LISTED)
        vector_push(&engine->unsampled, program);
}

void engine_unlist_unsampled(struct engine *engine, const char *name, const char *reason)
{
    struct unsampled_program *listed = find_unsampled(engine, name, reason);

    if (!listed)
        return;
    engine->unsampled_programs--;
    if (!--listed->count)
        *listed = engine->unsampled.items[--engine->unsampled.count];
}

void deliver_maps(char *text, const struct record *model, const struct sink *sink)
{
    struct record record = *model;
    struct maps_line line;

    record.kind = RECORD_MAPPINGS_CLEARED;
    if (!model->mapping.only_if_unmapped)
        deliver(sink, &record);
    record.kind = RECORD_MAPPING;
    while (procfs_next_mapping(&text, &line)) {
        record.mapping.start = line.start;
        record.mapping.size = line.end - line.start;
        record.mapping.file_offset = line.file_offset;
        record.mapping.inode = line.inode;
        record.mapping.path = line.path;
        if (line.is_executable)
            deliver(sink, &record);
    }
}
