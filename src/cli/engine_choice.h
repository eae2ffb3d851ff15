/* Picks the engine for a recording, and says so when it is not the usual one. */
#pragma once

#include "cli/sampling.h"
#include "sources/engine.h"

/* The options must outlive the engine. */
struct engine *choose_engine(struct sampling_options *options, struct error *error);
