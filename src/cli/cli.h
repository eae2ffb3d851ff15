/* The commands, and the parsing of values that their options share. A command's file holds only its
 * options and its exit status; the work is in session/, report/ and formats/. */
#pragma once

#include "base/console.h"
#include "base/error.h"
#include "base/json.h"
#include "base/vector.h"

#include <argp.h>

#define EXIT_USAGE 2

/* Each takes its own arguments, with its name first, and returns the exit status. */
int command_annotate(int count, char **arguments);
int command_diff(int count, char **arguments);
int command_merge(int count, char **arguments);
int command_view(int count, char **arguments);
int command_doctor(int count, char **arguments);
int command_events(int count, char **arguments);
int command_stat(int count, char **arguments);
int command_top(int count, char **arguments);
int command_export(int count, char **arguments);
int command_hpcrun_flat(int count, char **arguments);
int command_info(int count, char **arguments);
int command_record(int count, char **arguments);
int command_report(int count, char **arguments);
int command_serve_preload(int count, char **arguments);

/* Says the error and gives EXIT_FAILURE. */
int report_failure(const struct error *error);
/* Says what is wrong with the command line, and exits. */
_Noreturn void usage_error(const struct argp_state *state, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* These exit through usage_error if the text is not a number from `least` to `most`. */
double parse_number(const struct argp_state *state, const char *option, const char *text,
                    double least, double most);
uint64_t parse_whole_number(const struct argp_state *state, const char *option, const char *text,
                            uint64_t least, uint64_t most);
/* Seconds, or a number with the unit us, ms, s or m; as nanoseconds. */
uint64_t parse_duration(const struct argp_state *state, const char *option, const char *text);
/* The index of a word, in any letter case, in a list that ends with NULL. The word "help" prints
 * the list and exits, which is how shells complete it. */
size_t parse_choice(const struct argp_state *state, const char *option, const char *text,
                    const char *const *choices);
