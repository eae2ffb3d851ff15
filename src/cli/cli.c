#include "cli/cli.h"

#include "base/clock.h"
#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <strings.h>

#define LONGEST_DURATION_NS (365.0 * 24 * 3600 * SECOND)

const char *argp_program_version = "Sonde " SONDE_VERSION;

int report_failure(const struct error *error)
{
    say("%s", error->message);
    return EXIT_FAILURE;
}

void usage_error(const struct argp_state *state, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say_from(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try `%s --help'.\n", state->name);
    exit(argp_err_exit_status);
}

double parse_number(const struct argp_state *state, const char *option, const char *text,
                    double least, double most)
{
    char *end;
    double value = strtod(text, &end);

    if (end == text || end[strspn(end, "% ")] || !(value >= least && value <= most))
        usage_error(state, "%s takes a number from %.15g to %.15g, not '%s'", option, least, most,
                    text);
    return value;
}

uint64_t parse_whole_number(const struct argp_state *state, const char *option, const char *text,
                            uint64_t least, uint64_t most)
{
    double value = parse_number(state, option, text, (double)least, (double)most);

    if (value != floor(value))
        usage_error(state, "%s takes a whole number, not '%s'", option, text);
    return (uint64_t)value;
}

uint64_t parse_duration(const struct argp_state *state, const char *option, const char *text)
{
    static const struct {
        const char *name;
        uint64_t size_ns;
    } units[] = {
        {.name = "", .size_ns = SECOND},        {.name = "s", .size_ns = SECOND},
        {.name = "ms", .size_ns = MILLISECOND}, {.name = "us", .size_ns = MICROSECOND},
        {.name = "m", .size_ns = 60 * SECOND},
    };
    char *end;
    double value = strtod(text, &end);

    for (size_t i = 0; i < COUNT_OF(units) && end != text; i++) {
        double duration_ns = value * (double)units[i].size_ns;
        if (strcasecmp(end + strspn(end, " "), units[i].name) == 0 && duration_ns >= 0 &&
            duration_ns <= LONGEST_DURATION_NS)
            return (uint64_t)llround(duration_ns);
    }
    usage_error(state, "%s takes seconds, such as 1.5, or a time such as 200ms, not '%s'", option,
                text);
}

size_t parse_choice(const struct argp_state *state, const char *option, const char *text,
                    const char *const *choices)
{
    char known[256] = "";

    if (strcmp(text, "help") == 0) {
        while (*choices)
            puts(*choices++);
        exit(EXIT_SUCCESS);
    }
    for (size_t i = 0; choices[i]; i++) {
        if (strcasecmp(choices[i], text) == 0)
            return i;
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, "%s%s",
                 !i               ? ""
                 : choices[i + 1] ? ", "
                                  : " or ",
                 choices[i]);
    }
    usage_error(state, "%s takes %s, not '%s'", option, known, text);
}
