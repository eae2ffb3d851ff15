/* An engine is the source that takes a recording's samples. */
#pragma once

#include "sources/source.h"

/* A program that an engine could not sample, for one reason. */
struct unsampled_program {
    uint32_t pid; /* of the first such process, or zero */
    uint32_t count;
    char name[64];
    const char *reason; /* static text, such as "statically linked" */
};

struct engine {
    struct source source;
    const char *name;
    bool target_has_ended; /* for an engine that learns of that itself */
    bool allows_hybrid;    /* the hybrid engine could have made this recording */
    uint32_t ring_size;
    uint32_t stack_copy_size;
    text_vector settings; /* for the command's environment; from malloc */

    /* Known after its last round. */
    uint32_t unsampled_programs; /* how many programs or threads in all */
    VECTOR(struct unsampled_program) unsampled;
};

/* Frees what every engine has. */
void engine_deinit(struct engine *engine);
/* Does nothing with NULL. */
void engine_destroy(struct engine *engine);

/* Enters a program in the engine's list of those that it could not sample; and takes that back. */
void engine_list_unsampled(struct engine *engine, uint32_t pid, const char *name,
                           const char *reason);
void engine_unlist_unsampled(struct engine *engine, const char *name, const char *reason);

/* Delivers the executable mappings in the text of a maps file, which it cuts up. `model` gives the
 * records' process, time and `only_if_unmapped`. */
void deliver_maps(char *text, const struct record *model, const struct sink *sink);
