/* Other tools' formats. Each has a file of its own; this is what they share. */
#pragma once

#include "analysis/names.h"
#include "analysis/tree.h"
#include "base/cursor.h"

#include <stdio.h>

struct export_request {
    const struct selection *selection;
    /* The GROUPS_TASKS bits of a grouping, for formats that add them as root frames. */
    unsigned tasks;
    struct search *search;
    FILE *stream;
    const char *folder; /* instead of the stream, for a format that is several files */
};

struct foreign_file {
    struct bytes contents;
    const char *path;
    uint64_t modified; /* nanoseconds since 1970 */
};

struct format {
    const char *name;
    const char *description;
    bool is_binary;
    bool is_several_files;
    bool needs_only_stacks; /* and no sample's time or thread, unless asked for tasks */
    bool (*export)(const struct export_request *request, struct error *error);
    /* Both are NULL for a format that is only written. An error is a predicate that follows the
     * file's name. */
    bool (*recognize)(struct bytes contents);
    bool (*import)(struct profile *profile, const struct foreign_file *file, struct error *error);
};

/* Ends with NULL. */
extern const struct format *const formats[];

/* Gives an imported profile its one run, process and thread, and returns the thread. */
uint32_t import_begin(struct profile *profile, const char *format, const char *program);

/* A profile's strings with no character that could end a line or steer a terminal. Set `profile`
 * only. */
struct safe_strings {
    const struct profile *profile;
    VECTOR(char *) texts;
};

const char *safe_string(struct safe_strings *strings, uint32_t string);
void safe_strings_deinit(struct safe_strings *strings);
