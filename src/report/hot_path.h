/* The chain of heaviest callees in one line: "Hot path: main 99% > solve 62% > … > dot". */
#pragma once

#include "analysis/tree.h"

#include <stdio.h>

/* From a top-down tree. Says nothing if no path has much of the cost, or if it would name one
 * function. */
void print_hot_path(FILE *stream, const struct tree *tree, size_t width);
