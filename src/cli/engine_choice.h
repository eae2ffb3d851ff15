/* Picks the engine for a recording, and says so when it is not the usual one. */
#pragma once

#include "sources/engine.h"
#include "target/target.h"

enum engine_choice {
    ENGINE_AUTO,
    ENGINE_PERF,
    ENGINE_PRELOAD,
};

extern const char *const engine_names[];

struct engine_request {
    enum engine_choice choice;
    struct target *target;
    const event_list *events;
    const char *program; /* the command's first word; NULL for other targets */
    bool starts_paused;
    bool is_quiet;
    bool is_rank;
};

struct engine *choose_engine(const struct engine_request *request, struct error *error);
