/* Gives each frame that is met its row among the profile's locations, and has the row named. The
 * unwinder numbers each distinct address that it meets, as a site, so a frame that has been met
 * before costs one look in an array. JIT code takes the slow way, since its names can change. */
#pragma once

#include "record/address_space.h"
#include "record/namer.h"

struct locations {
    struct output *output;
    struct modules *modules;
    struct namer *namer; /* NULL to leave locations unnamed */
    uint64_t round;      /* counts the rounds of the sources */

    id_vector by_site;
    struct map by_address;  /* where there is no site: the kernel's, and whole functions */
    uint32_t kernel_module; /* its index plus one, or zero */
    uint64_t kernel_base;
};

/* A location with the index of its loaded module. */
struct code_location {
    uint32_t module;
    uint32_t location;
};

/* Must come before the modules are deinitialized. */
void locations_deinit(struct locations *locations);

/* The slow part of location_of_frame. */
uint32_t locations_learn(struct locations *locations, struct address_space *space, uint32_t tid,
                         const struct unwound_frame *frame, uint64_t time_ns);

/* None for a frame that is Sonde's own and not the program's. */
static inline uint32_t location_of_frame(struct locations *locations, struct address_space *space,
                                         uint32_t tid, const struct unwound_frame *frame,
                                         uint64_t time_ns)
{
    uint32_t known =
        frame->site < locations->by_site.count ? locations->by_site.items[frame->site] : 0;

    if (known && frame->range->mark == space->process_row)
        return known;
    return locations_learn(locations, space, tid, frame, time_ns);
}

/* The location that stands for the whole function around another; none if its bounds are not known.
 */
uint32_t location_of_function(struct locations *locations, struct code_location inside);

/* Appends a sample's frames in the kernel, outermost first, or [kernel] if they cannot be named. */
void locations_append_kernel(struct locations *locations, const struct call_chain *chain,
                             id_vector *stack);

/* Lets go of the deleted files that no process maps any more, since holding one open would keep its
 * room on the disk taken. `is_mapped` has an item for each module. */
void locations_release_deleted(struct locations *locations, const bool *is_mapped);

/* Waits for the last names, stores the loops around the costliest locations and fingerprints the
 * source files. It uses up `node_costs`. `interruption` is as for namer_finish. */
void locations_finish(struct locations *locations, cost_vector *node_costs, int interruption);
