/* The part of a recording's summary that says who reads and writes. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

/* Prints nothing unless the profile was recorded with --io. */
void print_io_summary(FILE *stream, struct profile *profile, size_t width);
