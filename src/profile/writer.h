/* Appends a growing profile to a file. After any flush the file is a readable profile. The
 * profile itself keeps note of which rows have been written, and which have changed since. */
#pragma once

#include "base/error.h"
#include "profile/schema.h"

struct profile_writer;

/* The caller keeps the descriptor and the profile, and both must outlive the writer. */
struct profile_writer *profile_writer_create(int descriptor, struct profile *profile);
void profile_writer_destroy(struct profile_writer *writer);

/* Adds or revises a row of a table that the profile does not hold, so that the row need not outlast
 * the next flush. New rows come in order. */
void profile_writer_put(struct profile_writer *writer, enum table table, uint32_t id,
                        const void *row);

/* Writes the new and revised rows, and every sample: the caller then empties or thins the samples
 * before it flushes again. A flush that fails leaves its data for the next one. */
bool profile_writer_flush(struct profile_writer *writer, struct error *error);
/* The last flush. Until it, the file does not say that a new run is finished. */
bool profile_writer_finish(struct profile_writer *writer, struct error *error);

/* Writes a whole profile. */
bool profile_write(int descriptor, struct profile *profile, struct error *error);
