#include "base/console.h"

#include "base/text.h"

static void print_safely(FILE *stream, const char *prefix, const char *format, va_list arguments)
{
    AUTO_FREE char *text = format_text_from(format, arguments);
    AUTO_FREE char *safe = printable(text);

    fprintf(stream, "%s%s\n", prefix, safe);
}

void print_line(FILE *stream, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_safely(stream, "", format, arguments);
    va_end(arguments);
}

void say_from(const char *format, va_list arguments)
{
    print_safely(stderr, "sonde: ", format, arguments);
}

void say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say_from(format, arguments);
    va_end(arguments);
}
