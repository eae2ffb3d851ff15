/* Picks the engine for a recording. Perf is preferred, since it leaves the program alone; the
 * preload engine takes over where perf is denied, or has too little memory for whole stacks. */
#pragma once

#include "session/request.h"
#include "sources/engine.h"

/* Says so when it is not the usual one. The request must outlive the engine. */
struct engine *choose_engine(struct recording_request *request, struct error *error);
