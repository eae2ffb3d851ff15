/* Lines for a person to read. Their text may come from any program, so it is made safe for a
 * terminal. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

/* A line on stderr that begins "sonde: ". */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
void say_from(const char *format, va_list arguments);

/* Writes formatted text and a newline. */
void print_line(FILE *stream, const char *format, ...) __attribute__((format(printf, 2, 3)));
