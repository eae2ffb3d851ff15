/* Gathers the frames of a sample in `perf script` text, and makes a stack of them. Names are taken
 * as they stand: no binary is read, since nothing says which one was recorded. */
#pragma once

#include "formats/perf/script_line.h"
#include "profile/profile.h"

/* What a frame's line says. */
struct described_frame {
    uint64_t address;
    uint32_t name; /* none if perf did not know it */
    uint32_t module;
    uint32_t file;
    uint32_t line;
    bool is_inlined;
};

/* A line that has been met. Nearly all are met again. */
struct known_line {
    struct described_frame frame;
    uint32_t location; /* of this frame alone, once it has been needed */
};

struct gathered_frame {
    struct described_frame frame;
    uint32_t known_line; /* its index plus one, if that says all there is to it */
};

/* Set `profile`; the rest starts as zeroes. */
struct script_stack {
    struct profile *profile;
    VECTOR(struct gathered_frame) frames; /* innermost first */
    VECTOR(struct known_line) known_lines;
    struct map known_by_hash; /* to an index plus one */
    struct map module_by_path;
    id_vector location_of_frame;
    char_vector text;
};

void script_stack_deinit(struct script_stack *stack);

/* False if the line is no frame. */
bool script_stack_add_line(struct script_stack *stack, struct slice line);
void script_stack_add_frame(struct script_stack *stack, const struct script_frame *frame);
/* For the frame that was added last. */
void script_stack_add_source(struct script_stack *stack, const struct script_source *source);

/* Gives the node of the gathered frames under `root`, and forgets them. */
uint32_t script_stack_take(struct script_stack *stack, uint32_t root);
