/* One file, in any format that Sonde reads, known by its content. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* Fills a newly initialized profile. Any thread may call this. */
bool read_profile(struct profile *profile, const char *path, const char *sysroot,
                  struct error *error);
