#include "formats/text_line.h"

#include <sys/param.h>

#define SEARCH_WINDOW 1024

/* The window keeps a text whose lines end in CR alone from being searched whole for each line. */
static const char *line_end(const char *start, const char *limit)
{
    for (const char *at = start; at < limit; at += MIN(limit - at, SEARCH_WINDOW)) {
        size_t size = (size_t)MIN(limit - at, SEARCH_WINDOW);
        const char *feed = memchr(at, '\n', size);
        const char *carriage_return = memchr(at, '\r', feed ? (size_t)(feed - at) : size);
        if (carriage_return || feed)
            return carriage_return ? carriage_return : feed;
    }
    return limit;
}

struct slice next_line(struct cursor *text)
{
    const char *start = (const char *)text->at;
    const char *limit = start + text->left;
    const char *end = line_end(start, limit);
    bool is_crlf = limit - end > 1 && end[0] == '\r' && end[1] == '\n';

    cursor_take(text, (size_t)(end - start) + (end < limit) + is_crlf);
    return (struct slice){.start = start, .end = trimmed_end(start, end)};
}
