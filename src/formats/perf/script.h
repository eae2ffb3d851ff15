/* The text of `perf script`. A sample is a header with its thread, time, period and event, and then
 * its frames, innermost first, a line each. With no stacks, its one frame ends the header's line:
 *
 *     app 4152/4160 [002] 75695.008865:     250000 cpu-clock:u:
 *               401b97 parse+0x1f (/usr/bin/app)
 *
 * perf's version and its option -F decide which of those fields there are. */
#pragma once

#include "formats/format.h"

/* Warnings, a shell's prompt or the end of a stack may come before the first sample. */
#define LINES_SEARCHED 200

bool export_perf_script(const struct export_request *request, struct error *error);
bool import_perf_script(struct profile *profile, const struct foreign_file *file,
                        struct error *error);
