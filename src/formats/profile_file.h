/* One file, in any format that Sonde reads, known by its content. */
#pragma once

#include "formats/format.h"

/* An error is a predicate that follows the file's name. */
bool parse_profile(struct profile *profile, const struct foreign_file *file, const char *sysroot,
                   struct error *error);

/* Fills a newly initialized profile. Any thread may call this. */
bool read_profile(struct profile *profile, const char *path, const char *sysroot,
                  struct error *error);
