/* Gives Python frames to the samples that come without them, by reading processes from outside. A
 * sleeping thread's frames are exact. A running thread's are read as soon after the sample as can
 * be, and are kept only as far as they can be verified. */
#pragma once

#include "sources/waits/thread_watch.h"

struct python_watch;

struct python_watch *python_watch_create(void);
/* Does nothing with NULL. */
void python_watch_destroy(struct python_watch *watch);

/* Must be shown the whole stream, to learn which processes run Python. */
void python_watch_observe(struct python_watch *watch, const struct record *record);

struct sleep_reader python_watch_sleep_reader(struct python_watch *watch);

/* Which process was the first whose frames could not be read, and why; or NULL. */
const char *python_watch_refusal(const struct python_watch *watch);

/* The frames for a RECORD_SAMPLE, which last until the next call. */
struct python_stack python_watch_read_sample(struct python_watch *watch,
                                             const struct record *record);
