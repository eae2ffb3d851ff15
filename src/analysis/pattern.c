#include "analysis/pattern.h"

#include "base/text.h"

#define REGEX_FLAGS (REG_EXTENDED | REG_NOSUB)
#define REGEX_SIGNS "\\^$.|?*+()[]{}"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

static size_t count_of(const char *text, char wanted)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == wanted;
    return count;
}

static bool may_be_name(const char *text)
{
    return !strspn(text, "*+?") && count_of(text, '(') == count_of(text, ')') &&
           count_of(text, '[') == count_of(text, ']');
}

bool pattern_check(const char *text, struct error *error)
{
    regex_t regex;
    char cause[128];
    int failure = regcomp(&regex, text, REGEX_FLAGS);

    if (!failure)
        regfree(&regex);
    if (!failure || may_be_name(text))
        return true;
    regerror(failure, &regex, cause, sizeof cause);
    return fail(error, "'%s' is not a regular expression: %s", text, cause);
}

/* Words in brackets. As a class of characters they would match nearly every name. */
static bool looks_like_marker(const char *text, size_t length)
{
    return *text == '[' && strspn(text + 1, LOWER_CASE) >= 2 &&
           strspn(text + 1, LOWER_CASE " ") >= 3 && strcspn(text, "]") == length - 1;
}

static char *with_markers_escaped(const char *text)
{
    char_vector escaped = {0};

    for (size_t length;; text += length + 1) {
        length = strcspn(text, "|");
        text_format(&escaped, "%s%.*s", looks_like_marker(text, length) ? "\\" : "",
                    (int)length + 1, text);
        if (!text[length])
            return escaped.items;
    }
}

void pattern_init(struct pattern *pattern, const char *text, bool is_name)
{
    AUTO_FREE char *expression = with_markers_escaped(text);

    *pattern = (struct pattern){.text = text};
    pattern->is_regex = !is_name && strpbrk(text, REGEX_SIGNS) &&
                        regcomp(&pattern->regex, expression, REGEX_FLAGS) == 0;
}

void pattern_deinit(struct pattern *pattern)
{
    if (pattern->is_regex)
        regfree(&pattern->regex);
}

bool pattern_matches(const struct pattern *pattern, const char *text)
{
    return pattern->is_regex ? regexec(&pattern->regex, text, 0, NULL, 0) == 0
                             : strstr(text, pattern->text) != NULL;
}
