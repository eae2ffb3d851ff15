/* What names mean: the one place that tells a unit from its text, a module's role from its path,
 * and a function's kind from its name. It serves rows whose maker could not say, as in old files
 * and other tools' formats. Everything else reads the answers from the rows. */
#pragma once

#include "profile/profile.h"

enum module_role module_role_of(enum module_kind kind, const char *path);

/* Each of these fills in what a row leaves unstated. */
void complete_metric(const struct profile *profile, struct metric *metric);
void complete_module(const struct profile *profile, struct module *module);
void complete_function(const struct profile *profile, struct function *function);
void complete_all_rows(struct profile *profile);
