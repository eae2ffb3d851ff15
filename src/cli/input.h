/* What every reading command shares: its FILE arguments and filters, and loading the profile. */
#pragma once

#include "analysis/selection.h"
#include "cli/cli.h"
#include "symbols/locate.h"

struct input_options {
    text_vector paths;
    struct filter filter;
    struct search search;
};

/* A child parser for the filters; its input is a struct input_options. It takes any arguments that its
 * parent leaves as paths. */
extern const struct argp input_parser;
void input_options_deinit(struct input_options *options);

/* A list such as "thread,function", as the bits of enum grouping. */
unsigned parse_grouping(const struct argp_state *state, const char *text);

struct input {
    struct profile profile;
    struct selection selection;
    char *label; /* what was read, for a heading */
};

/* Reads files and folders as one profile, or with no paths the newest profile in this folder, and says
 * on stderr what is amiss with it. Deinitialize the input even if this fails. */
bool input_load(struct input *input, const char *const *paths, size_t count, struct input_options *options,
                struct error *error);
bool input_open(struct input *input, struct input_options *options, struct error *error);
void input_deinit(struct input *input);
