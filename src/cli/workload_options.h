/* The options that say what to measure, which record, stat and top share. */
#pragma once

#include "cli/cli.h"
#include "target/workload.h"

/* A child parser; its input is a struct workload. Parse with ARGP_IN_ORDER, so that the command
 * keeps its own options. */
extern const struct argp workload_parser;
