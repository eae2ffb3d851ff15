/* The options that say how to sample, which record and top share. */
#pragma once

#include "cli/cli.h"
#include "session/request.h"

/* A child parser that includes workload_parser; its input is a struct recording_request. */
extern const struct argp sampling_parser;
