#include "cli/suggestion.h"

#include "base/vector.h"

#include <ctype.h>
#include <sys/param.h>

#define LONGEST_WORD 16

const char *in_place_of_perf(const char *command)
{
    static const struct {
        const char *theirs;
        const char *ours;
    } commands[] = {
        {.theirs = "script", .ours = "export -f perf-script"},
        {.theirs = "list", .ours = "events"},
        {.theirs = "evlist", .ours = "info"},
        {.theirs = "buildid-list", .ours = "info"},
        {.theirs = "flamegraph", .ours = "view"},
        {.theirs = "timechart", .ours = "view"},
        {.theirs = "data", .ours = "export"},
        {.theirs = "sched", .ours = "record --wall"},
        {.theirs = "lock", .ours = "record --wall"},
        {.theirs = "version", .ours = "--version"},
    };

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i].theirs, command) == 0)
            return commands[i].ours;
    }
    return NULL;
}

static bool is_same_letter(char one, char other)
{
    return tolower((unsigned char)one) == tolower((unsigned char)other);
}

size_t typing_distance(const char *typed, const char *meant)
{
    size_t typed_length = strlen(typed);
    size_t meant_length = strlen(meant);
    /* Between each start of one word and each start of the other. */
    size_t distances[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};

    if (MAX(typed_length, meant_length) > LONGEST_WORD)
        return SIZE_MAX;
    for (size_t i = 0; i <= typed_length; i++) {
        for (size_t j = 0; j <= meant_length; j++) {
            size_t least = i + j;
            if (i && j) {
                least = distances[i - 1][j - 1] + !is_same_letter(typed[i - 1], meant[j - 1]);
                least = MIN(least, MIN(distances[i - 1][j], distances[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && is_same_letter(typed[i - 1], meant[j - 2]) &&
                is_same_letter(typed[i - 2], meant[j - 1]))
                least = MIN(least, distances[i - 2][j - 2] + 1);
            distances[i][j] = least;
        }
    }
    return distances[typed_length][meant_length];
}
