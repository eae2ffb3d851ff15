#include "base/json.h"

#include "base/text.h"

json_t *json_text(const char *text)
{
    json_t *value = json_string(text);
    AUTO_FREE char *escaped = value ? NULL : printable(text);

    return value ? value : json_string(escaped);
}

void json_put_text(FILE *stream, const char *text)
{
    json_t *value = json_text(text);

    json_dumpf(value, stream, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(value);
}

void print_json(FILE *stream, json_t *value)
{
    json_dumpf(value, stream, JSON_INDENT(1) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    fputc('\n', stream);
    json_decref(value);
}
