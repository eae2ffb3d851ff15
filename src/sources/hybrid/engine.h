/* Perf events and libsonde.so together. Perf tells of all births, exits and mappings, and samples
 * every thread that the library does not. The library adds what can be seen only from inside. */
#pragma once

#include "sources/preload/engine.h"

/* Takes the perf engine over, even if it fails. The options' `role` is one of those beside perf. */
struct engine *hybrid_engine_create(struct engine *perf, const struct preload_options *options,
                                    struct error *error);

/* The path by which the library reaches the channel. */
const char *hybrid_engine_channel(const struct engine *engine);
