/* What a user types to pick functions or threads: a regular expression, or a name as it is printed.
 * Names such as `[kernel]`, `operator()` and `app+0x1a40` mean something else as expressions, or
 * nothing at all, and must still match themselves. */
#pragma once

#include "base/error.h"

#include <regex.h>

struct pattern {
    const char *text;
    bool is_regex; /* otherwise it matches whatever contains the text */
    regex_t regex;
};

/* Fails for text that can be neither an expression nor a name. */
bool pattern_check(const char *text, struct error *error);

/* `is_name` says that something is known to be called just that. The text must outlive the pattern.
 */
void pattern_init(struct pattern *pattern, const char *text, bool is_name);
void pattern_deinit(struct pattern *pattern);

bool pattern_matches(const struct pattern *pattern, const char *text);
