/* JSON values from text and counts that Jansson would not take as they are. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Bytes that are not UTF-8 become \xNN. */
json_t *json_text(const char *text);
void json_put_text(FILE *stream, const char *text);
/* Prints and frees the value. */
void print_json(FILE *stream, json_t *value);

static inline json_t *json_count(uint64_t count)
{
    return json_integer((json_int_t)count);
}
