/* The formats that Sonde reads and writes. Each is one file, which defines a struct format, and one
 * line of the list in format.c. This is what they share. */
#pragma once

#include "analysis/names.h"
#include "analysis/tree.h"
#include "base/cursor.h"

#include <stdio.h>

#define NOT_A_PROFILE                                                                              \
    "is not a profile: it is in neither Sonde's format nor another that Sonde reads"

struct export_request {
    const struct selection *selection;
    /* The GROUPS_TASKS bits of a grouping, for formats that add them as root frames. */
    unsigned tasks;
    struct search *search;
    FILE *stream;
    const char *folder;        /* instead of the stream, for a format that is several files */
    const text_vector *inputs; /* the paths that were read, which it must not replace */
};

struct foreign_file {
    struct bytes contents;
    const char *path;
    uint64_t modified_ns; /* since 1970 */
    const char *sysroot;  /* where its binaries are sought first, or NULL */
    const char *kallsyms; /* these name the kernel's frames, where they are not NULL */
    const char *vmlinux;
};

struct format {
    const char *name;
    const char *description;
    bool is_binary;
    bool is_several_files;
    bool needs_only_stacks;  /* and no sample's time or thread, unless asked for tasks */
    bool needs_instructions; /* so an interpreter's frames are never hidden from it */
    bool needs_loops;
    bool is_undated; /* two runs may give the same contents, so only their files tell them apart */
    /* A folder with a file of this name and format is one profile, which is read through it. */
    const char *file_in_folder;
    /* NULL for a format that is only read. */
    bool (*export)(const struct export_request *request, struct error *error);
    /* Both are NULL for a format that is only written. An error is a predicate that follows the
     * file's name. */
    bool (*recognize)(struct bytes contents);
    bool (*import)(struct profile *profile, const struct foreign_file *file, struct error *error);
    /* Whether a file is plainly not one of Sonde's exports. NULL if that never shows. */
    bool (*is_from_other_tool)(struct bytes contents);
};

/* Ends with NULL. */
extern const struct format *const formats[];

/* The format that would be asked to import a file, or NULL. */
const struct format *format_of(struct bytes contents);

/* A metric's unit if a reader would not expect it, as it does microseconds and counts; or NULL. */
const char *unusual_unit(const struct profile *profile, const struct metric *metric);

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
