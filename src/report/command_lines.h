/* Command lines short enough for a table. The compilers of a build have hundreds of characters in
 * common, and differ in a file's name somewhere among them. */
#pragma once

#include "profile/profile.h"

/* How many of a profile's distinct command lines each program has, and each word among those. */
struct command_lines {
    struct interner words;
    struct map lines_with; /* by program and word; word zero counts all of the program's */
};

void command_lines_init(struct command_lines *lines, const struct profile *profile);
void command_lines_deinit(struct command_lines *lines);

/* A long line loses its program's folder, and the words that most lines of that program have. The
 * caller frees the result. */
char *short_command_line(struct command_lines *lines, const char *line);
