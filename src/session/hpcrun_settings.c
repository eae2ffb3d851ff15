#include "session/hpcrun_settings.h"

#include "events/installed.h"

#define BLANKS " \t\r\n"

/* NULL for a variable that is unset or blank. */
static const char *value_of(const char *name)
{
    const char *value = getenv(name);

    return value && value[strspn(value, BLANKS)] ? value : NULL;
}

static bool read_digit(const char *name, int most, int *number, struct error *error)
{
    const char *value = value_of(name);
    char *end;

    if (!value)
        return true;
    long parsed = strtol(value, &end, 10);
    if (end == value || end[strspn(end, BLANKS)] || parsed < 0 || parsed > most)
        return fail(error, "%s must be %s %d, not '%s'", name, most == 1 ? "0 or" : "from 0 to",
                    most, value);
    *number = (int)parsed;
    return true;
}

static const char *output_folder(void)
{
    const char *options = value_of("HPCRUN_OPTIONS");

    if (value_of(OUTPUT_VARIABLE))
        return value_of(OUTPUT_VARIABLE);
    return options && strcasestr(options, "DIR") && value_of("HPCRUN_OUTPUT")
               ? value_of("HPCRUN_OUTPUT")
               : ".";
}

bool read_hpcrun_settings(struct hpcrun_settings *settings, struct error *error)
{
    int recursive = 1;
    int combined = 0;

    *settings = (struct hpcrun_settings){.folder = output_folder()};
    if (!read_digit(RECURSIVE_VARIABLE, 1, &recursive, error) ||
        !read_digit(THREAD_VARIABLE, 1, &combined, error) ||
        !read_digit(DEBUG_VARIABLE, MOST_DEBUG, &settings->debug, error))
        return false;
    settings->follows_children = recursive;
    settings->flat.combines_threads = combined;
    if (value_of(FLAG_VARIABLE) &&
        !parse_histogram_flags(value_of(FLAG_VARIABLE), &settings->flat.flags, error))
        return fail(error, FLAG_VARIABLE ": %s", error->message);
    if (value_of(EVENTS_VARIABLE) &&
        !read_event_list(&settings->events, value_of(EVENTS_VARIABLE), error))
        return fail(error, EVENTS_VARIABLE ": %s", error->message);
    return true;
}
