/* Text in a CSV file, which a spreadsheet cannot take for a formula. */
#pragma once

#include <stdio.h>

void csv_put_text(FILE *stream, const char *text);
