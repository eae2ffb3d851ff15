/* The instructions that a profile's locations lie in, and a function's cost on each of them. */
#pragma once

#include "analysis/disassembly.h"
#include "analysis/selection.h"

/* One machine function. */
struct listing {
    uint32_t module;
    uint32_t first_number; /* instructions are numbered from 1, through all listings */
    instruction_list instructions;
};

struct listings {
    const struct profile *profile;
    struct disassembler *disassembler;
    size_t bytes_left;
    struct map by_start;
    VECTOR(struct listing) all;
    uint32_t last_number;
    uint32_t *number_of_location; /* zero for one that is in no listing */
};

/* Once `most_bytes` of code are listed, no more is. The profile and the search must outlive it. */
void listings_init(struct listings *listings, const struct profile *profile, struct search *search,
                   size_t most_bytes);
void listings_deinit(struct listings *listings);

/* Numbers a location of `function`, and lists the code around it unless that is done. */
bool listings_add(struct listings *listings, uint32_t location, uint32_t function,
                  struct error *reason);

/* An instruction's `self` is the time it ran itself, whatever was inlined at it, and its `total`
 * includes what it called. Only stacks on which it is a part of the function count, and each once.
 * The cost of instruction n in metric m is at n * metric_count + m. */
struct instruction_costs {
    uint64_t *self;
    uint64_t *total;
};

struct instruction_costs cost_instructions(const struct listings *listings,
                                           const struct selection *selection, uint32_t function);
void instruction_costs_deinit(struct instruction_costs *costs);
