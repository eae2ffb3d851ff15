/* A live source of records. */
#pragma once

#include "base/vector.h"
#include "sources/stream.h"

struct engine {
    const char *name;
    bool sees_kernel;
    bool reports_switches;
    bool target_has_ended; /* for an engine that learns of that itself */
    uint32_t ring_size;
    uint32_t stack_copy_size;
    uint32_t unsampled_programs;
    id_vector descriptors; /* each becomes readable when a drain is due */
    uint64_t longest_sleep;
    text_vector settings; /* for the command's environment; from malloc */

    /* Delivers every record up to a time that has passed. */
    void (*drain)(struct engine *engine, uint64_t until, const struct sink *sink);
    /* Delivers the mappings that the stream may have left out, if it is worth looking. May be
     * called from within a sink. */
    void (*find_mappings)(struct engine *engine, uint32_t pid, uint32_t tid,
                          const struct sink *sink);
    /* Stops sampling and delivers all that is left. */
    void (*finish)(struct engine *engine, const struct sink *sink);
    void (*destroy)(struct engine *engine);
};

/* Frees what every engine has. */
void engine_deinit(struct engine *engine);

/* Delivers the executable mappings in the text of a maps file, which it cuts up. `model` gives the
 * records' process, time and `only_if_unmapped`. */
void deliver_maps(char *text, const struct record *model, const struct sink *sink);
