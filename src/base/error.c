#include "base/error.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

#define GAP " ... "

void error_set(struct error *error, const char *format, ...)
{
    const size_t half = sizeof error->message / 2 - sizeof GAP;
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_text_from(format, arguments);
    va_end(arguments);
    /* A long name must not push out the cause that follows it. */
    if (strlen(text) < sizeof error->message)
        strcpy(error->message, text);
    else
        sprintf(error->message, "%.*s" GAP "%s", (int)half, text, text + strlen(text) - half);
}
