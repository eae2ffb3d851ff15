#include "runtimes/v8_name.h"

#include "base/text.h"

#include <ctype.h>

#define TIER_MARKS "~^+*'"

/* What follows the kind of code and the tier, or NULL. */
static const char *after_tier(const char *name)
{
    static const char *const kinds[] = {
        "JS:", "Eval:", "Script:", "Function:", "LazyCompile:", "InterpretedFunction:"};

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (starts_with(name, kinds[i]))
            return name + strlen(kinds[i]) + strspn(name + strlen(kinds[i]), TIER_MARKS);
    }
    return NULL;
}

/* Takes ":NUMBER" off the end. Zero if it is not there. */
static uint32_t cut_number(char *text)
{
    char *colon = strrchr(text, ':');

    if (!colon || !isdigit((unsigned char)colon[1]) || colon[1 + strspn(colon + 1, "0123456789")])
        return 0;
    *colon = '\0';
    return (uint32_t)strtoul(colon + 1, NULL, 10);
}

/* Takes the file off the end. Both may have blanks in them, as "get size" has. */
static const char *cut_file(char *text)
{
    char *url = strstr(text, " file:///");
    char *blank = url ? url : strstr(text, " /");

    if (!blank)
        blank = strrchr(text, ' ');
    if (!blank)
        return NULL;
    *blank = '\0';
    return url ? url + strlen(" file://") : blank + 1;
}

bool name_v8_location(struct profile *profile, uint32_t location, const char *name)
{
    const char *rest = after_tier(name);

    if (!rest)
        return false;
    AUTO_FREE char *text = copy_text(rest);
    uint32_t column = cut_number(text);
    uint32_t line = cut_number(text);
    const char *file = line ? cut_file(text) : NULL;
    if (!file)
        return false;
    AUTO_FREE char *label =
        *text ? copy_text(text) : format_text("(anonymous at %s:%u)", base_name(file), line);
    struct function function = {.name = profile_string(profile, label),
                                .module = profile->locations.items[location].module,
                                .line = line,
                                .variant = column,
                                .kind = FUNCTION_JIT};
    function.file = profile_string(profile, file);
    struct frame frame = {.function = profile_function(profile, function)};
    profile_set_frame(profile, location, profile_frame(profile, frame));
    return true;
}
