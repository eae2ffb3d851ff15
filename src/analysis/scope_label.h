/* What a scope of a tree is called and where it is. The text is as the profile has it, so it is not
 * yet safe for a terminal. */
#pragma once

#include "analysis/tree.h"

/* A source position; the path is "" and the line zero where they are unknown. */
struct position {
    const char *path;
    uint32_t line;
};

/* The caller frees these two. */
char *scope_name(const struct tree *tree, const struct scope *scope, bool in_full);
char *task_name(const struct tree *tree, const struct scope *scope);

uint32_t scope_module(const struct tree *tree, const struct scope *scope);
/* The line itself when grouping by line, and otherwise where the function is defined. */
struct position scope_position(const struct tree *tree, const struct scope *scope);
