/* Writes what is made to be passed on: an export, or the viewer's page. Neither replaces an input
 * or a recording, and neither holds command-line arguments unless they are asked for. */
#pragma once

#include "formats/format.h"
#include "formats/input.h"

struct share_request {
    struct input_options input;
    const char *output; /* NULL for stdout, this folder, or a page named after the input */
    unsigned tasks;     /* the GROUPS_TASKS bits that are to be kept apart; may be zero */
    bool with_arguments;
};

bool write_export(struct share_request *request, const struct format *format, struct error *error);
