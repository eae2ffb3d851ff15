/* The options of perf that people type from habit and that Sonde has no use for. Those that ask for
 * what Sonde does anyway are accepted, and the others get an error that says what to type. None is
 * in `--help`. Options that only have another name in perf stand beside their Sonde names. */
#pragma once

#include "cli/cli.h"

/* Children for a command's argp. They take no input. */
extern const struct argp perf_sampling_habits;
extern const struct argp perf_report_habits;

/* The bits of enum grouping for the keys of `perf report --sort`. */
unsigned parse_sort_keys(const struct argp_state *state, char *text);
