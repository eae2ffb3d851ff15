/* The names of a profile's locations: filling in those that the recording left out, and shortening
 * them for display. */
#pragma once

#include "binary/image.h"
#include "profile/profile.h"
#include "symbols/locate.h"

/* Gives every location a frame, which the rest of analysis relies on. A module whose
 * file is still there and unchanged is read for real names; the others get their addresses. */
void name_all_locations(struct profile *profile, struct search *search);

/* The same without reading any file: each unnamed location is named after its module. */
void name_locations_by_module(struct profile *profile);

/* The file that a module was recorded from, or NULL, with `*why` saying whether it has changed or
 * gone. */
struct image *open_recorded_module(const struct profile *profile, uint32_t module,
                                   struct search *search, enum module_names *why);

/* Adds a module that another format knows by its path alone. Its file is trusted only if it has not
 * changed since `recorded_at_ns` (since 1970). `*code_start` becomes the link address at
 * which its executable mapping starts. */
uint32_t add_module_by_path(struct profile *profile, const char *path, uint64_t recorded_at_ns,
                            uint64_t *code_start);

/* A name without its template arguments and parameters. The caller frees it. */
char *short_name(const char *name);
/* A short name without the "<…>" that nobody types. The caller frees it. */
char *without_template_marks(const char *label);
/* A function's name as text views show it. The caller frees it. */
char *function_label(const struct profile *profile, uint32_t function, bool in_full);

/* The file name of a function's module; "" for a marker. */
const char *module_label(const struct profile *profile, uint32_t module);
