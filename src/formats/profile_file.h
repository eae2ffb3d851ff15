/* One file, in any format that Sonde reads, known by its content. Every run that is read has an
 * identity, which is the same wherever that run is found again. Any thread may call these. */
#pragma once

#include "formats/format.h"

/* An error is a predicate that follows the file's name. */
bool parse_profile(struct profile *profile, const struct foreign_file *file, struct error *error);

/* Fills a newly initialized profile. `search` may be NULL. */
bool read_profile(struct profile *profile, const char *path, const struct search *search,
                  struct error *error);

/* The file that stands for a folder which is one profile of another tool, or NULL. The caller frees
 * it. */
char *file_for_folder(const char *folder);

/* Quickly fills a newly initialized profile with a file's runs alone; those of another tool's file
 * have only an identity. False for a pipe, and for a file whose runs cannot be read. */
bool peek_at_runs(struct profile *profile, const char *path);
