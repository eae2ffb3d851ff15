/* A file that grows while a command runs, such as its profile, kept safe from the command, which
 * may clean, remove or overwrite whatever it finds.
 *
 * The caller writes to a master file that has no name (see spool.h). The named file is a copy
 * that follows it, so that a killed recorder leaves something to read, and is made afresh if it is
 * disturbed. It is in place before the command starts, so that the folder does not change under a
 * command like tar.
 */
#pragma once

#include "session/destination.h"

#include <stdint.h>
#include <sys/types.h>

struct live_file {
    int master;
    struct destination copy;
    char *absolute_path; /* for when the working folder itself has been removed */
    off_t master_size;   /* at the last update */
    off_t copied_size;
    uint64_t modified_ns;      /* the copy's time after the last write to it */
    uint64_t missing_since_ns; /* when the copy was first found removed, or 0 */
    bool may_be_damaged;       /* someone else has written to the copy */
    bool has_moved;            /* it could not have the name that was asked for */
    int replaced;              /* the file that had the name, or -1 */
};

/* Deinitialize the file even if these fail. */
bool live_file_init(struct live_file *file, const char *path, const struct output_rules *rules,
                    struct error *error);
/* FOLDER/NAME-DATE-TIME.sonde, which replaces nothing. `folder` may be NULL. */
bool live_file_init_dated(struct live_file *file, const char *folder, const char *name,
                          struct error *error);
/* Before live_file_begin, this leaves everything as it was. */
void live_file_deinit(struct live_file *file);

/* Copies what the master begins with, which shows whether there is room. The error is only the
 * cause. */
bool live_file_take_header(struct live_file *file, struct error *error);
/* The command has started: the file replaces the earlier one, if there is one. */
void live_file_begin(struct live_file *file);
/* Copies what the master has gained. A failure is made good by a later call. */
void live_file_update(struct live_file *file);
/* Makes the copy whole: under its name if that can be done, or else under another, which
 * it says. */
bool live_file_finish(struct live_file *file, struct error *error);

/* Brings the replaced profile back as NAME.old, and gives that path or NULL. The caller frees it.
 */
char *live_file_restore_replaced(const struct live_file *file);
