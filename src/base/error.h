/* The one error convention: a function that can fail returns false or NULL and leaves a sentence
 * for the user in its caller's `struct error`. Only src/cli prints it. */
#pragma once

#include <stdbool.h>

struct error {
    char message[1024];
};

/* The arguments may include the error's own message, to add context to it. */
void error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For `return fail(error, ...)`. */
#define fail(...) (error_set(__VA_ARGS__), false)
