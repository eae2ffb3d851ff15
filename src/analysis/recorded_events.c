#include "analysis/recorded_events.h"

#include "base/text.h"
#include "events/generic.h"

#include <strings.h>

/* Sonde's and perf's. */
#define MODIFIERS "ukpPhHGS"

static const char *const generic_twins[][2] = {
    {"INST_RETIRED.ANY", "instructions"},
    {"CPU_CLK_UNHALTED.THREAD", "cycles"},
    {"CPU_CLK_UNHALTED.CORE", "cycles"},
    {"BR_INST_RETIRED.ALL_BRANCHES", "branches"},
    {"BR_MISP_RETIRED.ALL_BRANCHES", "branch-misses"},
    {"inst_retired", "instructions"},
    {"cpu_cycles", "cycles"},
    {"ls_not_halted_cyc", "cycles"},
};

/* Where the modifiers start, with their colon, or the name's end. */
static const char *modifiers_of(const char *name)
{
    const char *end = name + strlen(name);
    const char *start = end;

    while (start > name && strchr(MODIFIERS, start[-1]))
        start--;
    if (start == name || start == end)
        return end;
    if (start[-1] == '/' && strchr(name, '/') < start - 1)
        return start;
    return start[-1] == ':' ? start - 1 : end;
}

char privilege_level(const char *name)
{
    bool has_user = strchr(modifiers_of(name), 'u');
    bool has_kernel = strchr(modifiers_of(name), 'k');

    if (has_user == has_kernel)
        return '\0';
    return has_user ? 'u' : 'k';
}

/* One spelling for all the names of an event. The caller frees it. */
static char *usual_spelling(const char *name)
{
    AUTO_FREE char *bare = format_text("%.*s", (int)(modifiers_of(name) - name), name);
    char *slash = strchr(bare, '/');
    const char *plain = bare;
    struct event event = {0};

    if (slash && starts_with(bare, "cpu") && !strchr(bare, '=') &&
        strchr(slash + 1, '/') == bare + strlen(bare) - 1) {
        *slash = '\0';
        slash[strlen(slash + 1)] = '\0';
        AUTO_FREE char *inner = usual_spelling(slash + 1);
        return strcmp(bare, "cpu") ? format_text("%s/%s/", bare, inner) : copy_text(inner);
    }
    for (char *colon = bare; (colon = strchr(colon, ':'));)
        *colon = '.';
    for (size_t i = 0; i < COUNT_OF(generic_twins); i++)
        plain = strcasecmp(generic_twins[i][0], plain) ? plain : generic_twins[i][1];
    char *spelling = generic_resolve(plain, &event) && event.kind == EVENT_COUNTER
                         ? generic_name(event.codes[0].type, event.codes[0].config[0])
                         : copy_text(plain);
    event_deinit(&event);
    return spelling;
}

uint32_t find_recorded_event(const struct profile *profile, const char *name)
{
    AUTO_FREE char *wanted = usual_spelling(name);
    uint32_t found = NO_RECORDED_EVENT;

    for (uint32_t metric = 0; metric < profile->metrics.count; metric++) {
        const char *recorded = profile_text(profile, profile->metrics.items[metric].name);
        AUTO_FREE char *spelling = usual_spelling(recorded);
        if (strcasecmp(recorded, name) == 0)
            return metric;
        if (found == NO_RECORDED_EVENT && strcasecmp(spelling, wanted) == 0 &&
            (!privilege_level(name) || privilege_level(name) == privilege_level(recorded)))
            found = metric;
    }
    return found;
}
