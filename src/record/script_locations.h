/* Gives each line of a Python function its row among the profile's locations. Each source file is a
 * module. The rows are named at once, since a code object holds its own names. */
#pragma once

#include "record/tasks.h"
#include "sources/python_stack.h"

/* All zeroes is empty. */
struct script_locations {
    struct map module_by_file; /* a row, by a hash of the path */
    struct map by_line;        /* a location, by a hash of the code's ID and the line */
};

void script_locations_deinit(struct script_locations *scripts);

uint32_t script_location(struct script_locations *scripts, struct modules *modules,
                         const struct live_thread *thread, const struct python_frame *frame);
