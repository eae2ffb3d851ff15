/* A file that appears under its name only when the caller says so, and never at another file's
 * cost. */
#pragma once

#include "base/error.h"

#include <stdio.h>

struct destination {
    int descriptor;
    char *path;
    char *temporary_path; /* NULL once the file has its name */
    bool is_device;       /* such as /dev/null: written in place */
    bool is_kept;
};

enum replacing {
    REPLACES_PROFILES, /* only another profile, or an empty file; the new file is the user's alone
                        */
    REPLACES_OTHERS,   /* anything but a profile */
};

/* Deinitialize the destination even if these fail. */
bool destination_init(struct destination *destination, const char *path, enum replacing replacing,
                      struct error *error);
/* FOLDER/NAME-DATE-TIME.sonde, which replaces nothing. `folder` may be NULL. */
bool destination_init_dated(struct destination *destination, const char *folder, const char *name,
                            struct error *error);

bool destination_keep(struct destination *destination, struct error *error);
/* Removes the file unless it has been kept. */
void destination_deinit(struct destination *destination);

/* Has `write` fill a file that replaces no profile, or stdout if `path` is NULL or "-". */
bool write_output(const char *path, bool (*write)(FILE *stream, void *context, struct error *error),
                  void *context, struct error *error);

/* NAME-DATE-TIME. The caller frees it. */
char *dated_name(const char *name);
