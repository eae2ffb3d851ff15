/* Building and taking apart text. Names come from programs and users and may hold any bytes, so
 * this also makes text safe for a terminal, a shell or a file name. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

#include <stdbool.h>

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);

    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

static inline struct bytes without_byte_order_mark(struct bytes text)
{
    bool has_mark = text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0;

    return has_mark ? (struct bytes){.data = text.data + 3, .size = text.size - 3} : text;
}

/* A whole number, in decimal or after 0x, with nothing but blanks around it. */
bool parse_integer(const char *text, uint64_t *value);

/* What follows the last slash. */
const char *base_name(const char *path);

/* These keep a terminator after the counted characters. */
void text_append_bytes(char_vector *text, const char *more, size_t length);
void text_append(char_vector *text, const char *more);
void text_format(char_vector *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Appends a word so that a shell reads it back as one word. */
void text_append_quoted(char_vector *text, const char *word);
/* Words quoted and joined as a shell would read them. The caller frees the result. */
char *quote_words(char *const *words);

/* A copy that is valid UTF-8 with no control or direction-changing character: the bytes of those
 * become \xNN. The caller frees it. */
char *printable(const char *text);

/* The terminal columns that printable text fills. */
size_t text_width(const char *text);
/* The length in bytes of the longest start of printable text that fits `width` columns. */
size_t text_fitting(const char *text, size_t width);

/* A name made fit to be one part of a path and to be typed in a shell. The caller frees it. */
char *safe_file_name(const char *name);

/* Lower-case hexadecimal. The caller frees it. */
char *hexadecimal(const uint8_t *bytes, size_t size);
