/* Names locations on a second thread while the recording goes on. Only the recording thread touches
 * the profile: requests go out in batches, and answers come back in batches. */
#pragma once

#include "record/modules.h"

struct namer;

struct namer *namer_create(struct modules *modules);
/* Must come before the modules are deinitialized. */
void namer_destroy(struct namer *namer);

void namer_request(struct namer *namer, uint32_t module, uint32_t location);
/* Takes over a released module's image, and frees it once no request needs it. */
void namer_retire(struct namer *namer, uint32_t module, struct image *image);

/* Sends the requests so far, and enters the answers so far into the profile. */
void namer_exchange(struct namer *namer);
/* The same, but waits a moment for the answers. */
void namer_catch_up(struct namer *namer);
/* The same, but waits for every answer. Stops downloads if `interruption` becomes readable. */
void namer_finish(struct namer *namer, int interruption);
/* After namer_finish, stores the loops around the costliest locations. A budget keeps the end of a
 * recording quick; the rest are found when a report asks for them. */
void namer_find_loops(struct namer *namer, const uint64_t *location_costs);
