/* Loads the profile that a reading command was given, and applies its filters. */
#pragma once

#include "analysis/blame/caused_wait.h"
#include "analysis/derived.h"
#include "analysis/selection.h"
#include "symbols/locate.h"

struct input_options {
    text_vector paths;
    char *newest_path; /* owned; input_open adds it to the paths if there are none */
    struct filter filter;
    struct search search;
    text_vector formulas;
    text_vector metric_files;
    text_vector source_maps;
    bool needs_only_stacks; /* the command looks at no sample's time or thread */
    bool leads_with_bytes;  /* the heap or I/O, if recorded, and not the first metric */
    bool drops_idle;        /* the samples of threads that wait for work, in a --wall profile */
};

void input_options_deinit(struct input_options *options);

struct input {
    struct profile profile;
    struct selection selection;
    derived_list derived;
    struct wait_totals waits;
    size_t files_left_out; /* files of a folder that could not be read */
    char *label;           /* what was read, for a heading */
};

/* Reads the options' paths, or with none the newest profile in this folder. Deinitialize the input
 * even if this fails. */
bool input_open(struct input *input, struct input_options *options, struct error *error);
/* The same for two paths that are to be compared in one metric. The inputs must be all zeroes. */
bool input_load_pair(struct input sides[2], struct input_options *options, struct error *error);
void input_deinit(struct input *input);
