#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <wchar.h>

bool parse_integer(const char *text, uint64_t *value)
{
    char *end;

    text += strspn(text, " \t");
    errno = 0;
    *value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
    return isdigit((unsigned char)*text) && !errno && !end[strspn(end, " \t\r\n")];
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

void text_append_bytes(char_vector *text, const char *more, size_t length)
{
    vector_append(text, more, length);
    vector_push(text, '\0');
    text->count--;
}

void text_append(char_vector *text, const char *more)
{
    text_append_bytes(text, more, strlen(more));
}

void text_format(char_vector *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *more = format_text_from(format, arguments);
    va_end(arguments);
    text_append(text, more);
}

void text_append_quoted(char_vector *text, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+=/.,:@%";

    if (*word && !word[strspn(word, plain)]) {
        text_append(text, word);
        return;
    }
    text_append(text, "'");
    for (; *word; word++) {
        if (*word == '\'')
            text_append(text, "'\\''");
        else
            text_append_bytes(text, word, 1);
    }
    text_append(text, "'");
}

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static bool changes_direction(wchar_t character)
{
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* The length of the first character, and its width: negative if it must not be shown. */
static size_t measure_character(const char *text, int *width)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if ((unsigned char)*text < 0x80) {
        *width = *text >= ' ' && *text <= '~' ? 1 : -1;
        return 1;
    }
    pthread_once(&once, load_utf8);
    locale_t previous = uselocale(utf8);
    wchar_t character = 0;
    size_t length = mbrtowc(&character, text, strnlen(text, 4), &(mbstate_t){0});
    bool valid = length <= 4;
    *width = valid && !changes_direction(character) ? wcwidth(character) : -1;
    uselocale(previous);
    return valid ? length : 1;
}

char *printable(const char *text)
{
    char_vector result = {0};
    const char *clean_start = text;

    while (*text) {
        int width;
        size_t length = measure_character(text, &width);
        if (width < 0) {
            text_append_bytes(&result, clean_start, (size_t)(text - clean_start));
            for (size_t i = 0; i < length; i++)
                text_format(&result, "\\x%02x", (unsigned char)text[i]);
            clean_start = text + length;
        }
        text += length;
    }
    text_append(&result, clean_start);
    return result.items;
}

static size_t measure(const char *text, size_t limit, size_t *used)
{
    size_t at = 0;

    for (*used = 0; text[at];) {
        int width;
        size_t length = measure_character(text + at, &width);
        size_t columns = width < 0 ? 1 : (size_t)width;
        if (*used + columns > limit)
            break;
        *used += columns;
        at += length;
    }
    return at;
}

size_t text_width(const char *text)
{
    size_t width;

    measure(text, SIZE_MAX, &width);
    return width;
}

size_t text_fitting(const char *text, size_t width)
{
    size_t used;

    return measure(text, width, &used);
}

char *safe_file_name(const char *name)
{
    const int longest = 100;
    AUTO_FREE char *start = format_text("%.*s", longest, *name ? name : "unnamed");
    char *safe = printable(start);

    for (char *at = safe; *at; at++) {
        bool may_be_first = isalnum((unsigned char)*at) || (unsigned char)*at >= 0x80;
        if (!may_be_first && (at == safe || !strchr("+-.", *at)))
            *at = '_';
    }
    return safe;
}

char *hexadecimal(const uint8_t *bytes, size_t size)
{
    char *text = allocate(size * 2 + 1, 1);

    for (size_t i = 0; i < size; i++)
        snprintf(text + i * 2, 3, "%02x", bytes[i]);
    return text;
}

char *quote_words(char *const *words)
{
    char_vector text = {0};

    text_append(&text, "");
    for (size_t i = 0; words[i]; i++) {
        text_append(&text, i ? " " : "");
        text_append_quoted(&text, words[i]);
    }
    return text.items;
}
