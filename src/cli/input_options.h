/* The FILE arguments and filters of every reading command. */
#pragma once

#include "cli/cli.h"
#include "formats/input.h"

/* A child parser for the filters; its input is a struct input_options. It takes any arguments that
 * its parent leaves as paths. */
extern const struct argp input_parser;

/* A list such as "thread,function", as the bits of enum grouping. */
unsigned parse_grouping(const struct argp_state *state, const char *text);
/* The same for output that has whole stacks. Gives the groups of tasks, and adapts the filter. */
unsigned parse_kept_apart(const struct argp_state *state, const char *text, struct filter *filter);
