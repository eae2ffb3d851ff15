/* The text of a profile's source files, as far as it can be trusted to be what was compiled. */
#pragma once

#include "profile/sources.h"

/* From least to most trusted. */
enum source_state {
    SOURCE_MISSING,   /* the file cannot be read */
    SOURCE_CHANGED,   /* it does not match the recording's fingerprint */
    SOURCE_NEWER,     /* there is no fingerprint, and it is newer than the binary */
    SOURCE_DOUBTFUL,  /* a script that may have been another when its process read it */
    SOURCE_PLAUSIBLE, /* there is no fingerprint, but it is older than the binary */
    SOURCE_VERIFIED,  /* it matches the fingerprint */
};

struct source_text {
    enum source_state state;
    char *path; /* where it was looked for */
    struct stat status;
    char_vector contents;
    text_vector lines; /* from line 1 at index 0; empty unless the state is plausible or verified */
};

/* `maps` are OLD=NEW rules for the start of a path. */
void source_text_init(struct source_text *text, const struct profile *profile, uint32_t file,
                      uint32_t module, const text_vector *maps);
void source_text_deinit(struct source_text *text);

/* Why there is no text, as a predicate for the file's path. */
const char *source_state_words(enum source_state state);
