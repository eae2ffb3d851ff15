/* Where a command's output goes. A file is written under a hidden name and takes its own only when
 * the caller keeps it, so a failure leaves the earlier file as it was. It never replaces one of its
 * own inputs, and an export never replaces a recording. A device, a pipe or a file that is already
 * open, such as /dev/stdout, is written in place, after whatever it holds. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <stdio.h>

struct format;

struct output_rules {
    /* A Sonde profile is private, and replaces only another profile or an empty file. */
    bool is_profile;
    /* Only the user may read the file. */
    bool is_private;
    /* While it is open, other processes can tell so by its lock. */
    bool is_locked;
    /* The format of an export, which may then replace an earlier export of it; or NULL. */
    const struct format *format;
    /* The files and folders that are read, where "-" is stdin; or NULL. */
    const text_vector *inputs;
};

struct destination {
    int descriptor;
    char *path;           /* at the end of any symbolic links */
    char *temporary_path; /* NULL once the file has its name */
    bool is_in_place;     /* a device, a pipe or an open file */
    bool is_kept;
};

/* Deinitialize the destination even if this fails. */
bool destination_open(struct destination *destination, const char *path,
                      const struct output_rules *rules, struct error *error);
/* Whether destination_open would agree to replace what is at `path`. */
bool destination_check(const char *path, const struct output_rules *rules, struct error *error);
/* Gives the file its name. */
bool destination_keep(struct destination *destination, struct error *error);
/* Removes the file unless it has been kept. */
void destination_deinit(struct destination *destination);

/* Has `write` fill a destination, or stdout if `path` is NULL or "-". */
bool write_destination(const char *path, const struct output_rules *rules,
                       bool (*write)(FILE *stream, void *context, struct error *error),
                       void *context, struct error *error);

/* Whether a file begins as Sonde's profiles do. */
bool holds_profile(const char *path);

/* NAME-DATE-TIME. The caller frees it. */
char *dated_name(const char *name);
