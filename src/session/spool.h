/* A spool is a growing file with no name, which no other program can disturb. It starts in memory,
 * where it costs a short recording nothing, and moves to a disk when it gets large. */
#pragma once

#include <sys/types.h>

/* Gives its descriptor, or -1. */
int spool_create(void);

/* Call this when the spool has grown from `earlier_size`. If it moves, it keeps its descriptor and
 * goes to the disk that holds `beside`, or else to the temporary folder's. */
void spool_limit_memory(int spool, off_t earlier_size, const char *beside);

/* $TMPDIR, or /tmp. */
const char *temporary_folder(void);
