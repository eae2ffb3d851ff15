/* Parallel efficiency in words, for the ranks view and the page. */
#pragma once

#include "analysis/efficiency.h"

#include <stdio.h>

const char *loss_key(enum loss loss);
const char *loss_words(const struct efficiency *efficiency, enum loss loss);

/* The kinds of loss that are worth a mention, the greatest first. */
id_vector notable_losses(const struct efficiency *efficiency);

/* One line, and only for a profile of OpenMP or of several ranks. */
void print_efficiency_line(FILE *stream, const struct selection *selection);
