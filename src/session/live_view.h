/* `sonde top`: a recording that stays in memory, and whose samples are drawn at intervals. */
#pragma once

#include "session/request.h"

struct live_view_options {
    uint64_t interval_ns;
    bool is_cumulative; /* it starts with the running total */
};

/* Runs until the user leaves. Gives zero, or the exit status of a failure. */
int run_live_view(struct recording_request *request, const struct live_view_options *options,
                  struct error *error);
