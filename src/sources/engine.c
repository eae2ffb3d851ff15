#include "sources/engine.h"

#include "target/procfs.h"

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
