/* What `sonde info` shows: what was recorded, where, and how far to trust it. */
#pragma once

#include "formats/input.h"

void print_info_text(const struct input *input);
void print_info_json(const struct input *input);
