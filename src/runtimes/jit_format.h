/* The ways in which JIT compilers publish the names of their code. To add one, write a file like
 * perf_map.c and list it in jit_formats. */
#pragma once

#include "base/cursor.h"

struct jit_names;
struct jit_file;

/* What `parse` gives for a file that can be followed no further. */
#define JIT_FILE_DAMAGED SIZE_MAX

struct jit_format {
    /* A runtime either announces its file by mapping it, or leaves it in a place that everyone
     * knows, where it is read only if no file was announced. Each format has one of these two. */
    bool (*is_announced_by)(const char *mapped_path);
    char *(*usual_path)(long pid); /* for the caller to free */

    /* Adds the names of the first entry in the bytes, which it may change. Gives the entry's size,
     * or zero if the entry is not all there yet. */
    size_t (*parse)(struct jit_names *names, struct jit_file *file, char *bytes, size_t size);
    size_t largest_entry;
};

extern const struct jit_format perf_map_format;
extern const struct jit_format jit_dump_format;

static const struct jit_format *const jit_formats[] = {
    &jit_dump_format,
    &perf_map_format,
};
