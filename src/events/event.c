#include "events/event.h"

#include "base/clock.h"
#include "base/registers.h"
#include "base/text.h"
#include "events/catalog.h"
#include "events/generic.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>

#define SPACES " \t\r\n\v\f"
#define FIRST_SLOT_SHARE 0x8000 /* event 0, unit mask 0x80 */
#define SLOT_SHARE_NUMBER 0x0700
#define DIGITS "0123456789"
#define SHORTEST_CLOCK_PERIOD (SECOND / MICROSECOND / MAX_RATE)
#define LONGEST_CLOCK_PERIOD (3600 * SECOND / MICROSECOND)

static bool parse_count(const char *digits, const char *what, uint64_t most, uint64_t *count,
                        struct error *error)
{
    errno = 0;
    *count = strtoull(digits, NULL, 10);
    if (!*digits || digits[strspn(digits, DIGITS)])
        return fail(error, "the %s must be a whole number, not '%s'", what, digits);
    if (errno || !*count || *count > most)
        return fail(error, "the %s must be from 1 to %" PRIu64 ", not %s", what, most, digits);
    return true;
}

static bool looks_like_number(const char *text)
{
    return strspn(text + (*text == '-'), DIGITS ".") == strlen(text + (*text == '-'));
}

/* Cuts a period or rate off the end of an item. */
static bool take_period(char *item, struct event *event, struct error *error)
{
    char *at = strrchr(item, '@');
    char *colon = strrchr(item, ':');

    if (at) {
        *at++ = '\0';
        if (*at == 'f' || *at == 'F')
            return parse_count(at + 1, "rate", MAX_RATE, &event->rate, error);
        return parse_count(at, "period", INT64_MAX, &event->period, error);
    }
    bool is_address = colon == item + strlen("mem") && strncasecmp(item, "mem", strlen("mem")) == 0;
    if (!colon || is_address || !looks_like_number(colon + 1))
        return true;
    *colon = '\0';
    return parse_count(colon + 1, "period", INT64_MAX, &event->period, error);
}

struct modifiers {
    bool user;
    bool kernel;
    unsigned precision;
};

static bool read_modifiers(const char *letters, struct modifiers *modifiers)
{
    if (!*letters || letters[strspn(letters, "uUkKpP")])
        return false;
    for (; *letters; letters++) {
        modifiers->user |= *letters == 'u' || *letters == 'U';
        modifiers->kernel |= *letters == 'k' || *letters == 'K';
        if (*letters == 'P')
            modifiers->precision = BEST_PRECISION;
        else if (*letters == 'p')
            modifiers->precision += modifiers->precision < BEST_PRECISION - 1;
    }
    return true;
}

/* Removes the fields that are modifiers, wherever they stand among the unit masks. */
static void take_modifiers(char *item, struct event *event)
{
    struct modifiers modifiers = {0};
    char *slash = strrchr(item, '/');

    for (size_t end = strlen(item); end--;) {
        if (item[end] != ':')
            continue;
        size_t length = strcspn(item + end + 1, ":");
        AUTO_FREE char *field = format_text("%.*s", (int)length, item + end + 1);
        if (read_modifiers(field, &modifiers))
            memmove(item + end, item + end + 1 + length, strlen(item + end + 1 + length) + 1);
    }
    if (slash && *slash == '/' && read_modifiers(slash + 1, &modifiers))
        slash[1] = '\0';
    event->user_only = modifiers.user && !modifiers.kernel;
    event->kernel_only = modifiers.kernel && !modifiers.user;
    event->precision = modifiers.precision;
}

static bool check_event(const event_list *list, const struct event *event, struct error *error)
{
    if (event_needs_wrappers(event) && (event->period || event->rate))
        return fail(error, "%s takes no period; it chooses its own", event->name);
    if (event->kind != EVENT_COUNTER && event->period &&
        (event->period < SHORTEST_CLOCK_PERIOD || event->period > LONGEST_CLOCK_PERIOD))
        return fail(error, "the period of %s is in microseconds, from %" PRIu64 " to %" PRIu64,
                    event->name, SHORTEST_CLOCK_PERIOD, LONGEST_CLOCK_PERIOD);
    if (list->count == MAX_EVENTS)
        return fail(error, "a list holds at most %d events", MAX_EVENTS);
    return true;
}

void event_deinit(struct event *event)
{
    while (event->code_count)
        event_remove_code(event, event->code_count - 1);
    free(event->codes);
    free(event->name);
    free(event->description);
    free(event->unit);
}

struct event_code *event_add_code(struct event *event, struct event_code code)
{
    code.cpus = copy_text(code.cpus ? code.cpus : "");
    code.is_of_core |= code.type == PERF_TYPE_HARDWARE || code.type == PERF_TYPE_HW_CACHE ||
                       code.type == PERF_TYPE_RAW;
    event->codes = reallocate(event->codes, event->code_count + 1, sizeof code);
    event->codes[event->code_count] = code;
    return &event->codes[event->code_count++];
}

void event_remove_code(struct event *event, size_t index)
{
    free(event->codes[index].cpus);
    event->code_count--;
    memmove(&event->codes[index], &event->codes[index + 1],
            (event->code_count - index) * sizeof *event->codes);
}

bool events_are_equal(const struct event *first, const struct event *second)
{
    if (first->kind != second->kind || first->code_count != second->code_count ||
        first->user_only != second->user_only || first->kernel_only != second->kernel_only)
        return false;
    for (size_t i = 0; i < first->code_count; i++) {
        const struct event_code *a = &first->codes[i];
        const struct event_code *b = &second->codes[i];
        if (a->type != b->type || a->breakpoint_access != b->breakpoint_access ||
            memcmp(a->config, b->config, sizeof a->config) != 0 || strcmp(a->cpus, b->cpus) != 0)
            return false;
    }
    return true;
}

bool event_needs_slots(const struct event *event)
{
    for (size_t i = 0; i < event->code_count; i++) {
        const struct event_code *code = &event->codes[i];
        if (HOST_CPU == CPU_X86_64 && code->type == PERF_TYPE_RAW &&
            (code->config[0] & ~(uint64_t)SLOT_SHARE_NUMBER) == FIRST_SLOT_SHARE)
            return true;
    }
    return false;
}

/* `suffix` is what followed the item's group, if it is in one. */
static bool add_item(event_list *list, struct catalog *catalog, const char *typed,
                     const char *suffix, unsigned group, struct error *error)
{
    AUTO_FREE char *own = copy_text(typed);
    AUTO_FREE char *shared = copy_text(suffix);
    struct event event = {.group = group};

    if (!take_period(shared, &event, error) || !take_period(own, &event, error))
        return fail(error, "in '%s%s', %s", typed, suffix, error->message);
    event.name = format_text("%s%s", own, shared);
    AUTO_FREE char *bare = copy_text(event.name);
    take_modifiers(bare, &event);
    if (!catalog_resolve(catalog, bare, &event, error) || !check_event(list, &event, error)) {
        event_deinit(&event);
        return false;
    }
    vector_push(list, event);
    return true;
}

/* A comma between the slashes of `pmu/a=1,b=2/` does not end the item. */
static size_t item_length(const char *text)
{
    size_t length = strcspn(text, SPACES ";,{}/");

    if (text[length] == '/' && strncasecmp(text, "mem:", strlen("mem:")) != 0) {
        size_t terms = strcspn(text + length + 1, "/;{}");
        if (text[length + 1 + terms] == '/')
            length += terms + 2;
    }
    return length + strcspn(text + length, SPACES ";,{}");
}

static bool parse_items(event_list *list, struct catalog *catalog, const char **text,
                        const char *suffix, unsigned group, struct error *error)
{
    while (*(*text += strspn(*text, SPACES ";,")) && !strchr("{}", **text)) {
        size_t length = item_length(*text);
        AUTO_FREE char *item = format_text("%.*s", (int)length, *text);
        if (!add_item(list, catalog, item, suffix, group, error))
            return false;
        *text += length;
    }
    return true;
}

static bool parse_group(event_list *list, struct catalog *catalog, const char **text,
                        struct error *error)
{
    const char *close = *text + 1 + strcspn(*text + 1, "{}");
    size_t count_before = list->count;

    if (**text != '{' || *close != '}')
        return fail(error, "the braces of the event list do not pair up; write a group as {a,b}");
    size_t suffix_length = strcspn(close + 1, SPACES ";,{}");
    AUTO_FREE char *suffix = format_text("%.*s", (int)suffix_length, close + 1);
    ++*text;
    if (!parse_items(list, catalog, text, suffix, count_before + 1, error))
        return false;
    *text = close + 1 + suffix_length;
    return list->count > count_before || fail(error, "the event list has an empty group");
}

bool event_list_parse(event_list *list, struct catalog *catalog, const char *text,
                      struct error *error)
{
    size_t count_before = list->count;

    if (strlen(text) > MAX_EVENT_LIST_LENGTH)
        return fail(error, "an event list is at most %zu bytes long", MAX_EVENT_LIST_LENGTH);
    text = (const char *)without_byte_order_mark(
               (struct bytes){.data = (const uint8_t *)text, .size = strlen(text)})
               .data;
    while (*text) {
        if (!parse_items(list, catalog, &text, "", 0, error) ||
            (*text && !parse_group(list, catalog, &text, error)))
            return false;
    }
    return list->count > count_before || fail(error, "the event list is empty");
}

bool event_parse(struct event *event, struct catalog *catalog, const char *text,
                 struct error *error)
{
    CLEANUP(event_list_deinit) event_list list = {0};

    if (!event_list_parse(&list, catalog, text, error))
        return false;
    if (list.count > 1)
        return fail(error, "'%s' is more than one event", text);
    *event = list.items[--list.count];
    return true;
}

struct event event_copy(const struct event *event)
{
    struct event copy = *event;

    copy.name = copy_text(event->name);
    copy.description = copy_text(event->description);
    copy.unit = event->unit ? copy_text(event->unit) : NULL;
    copy.codes = NULL;
    copy.code_count = 0;
    for (size_t i = 0; i < event->code_count; i++)
        event_add_code(&copy, event->codes[i]);
    return copy;
}

void event_list_deinit(event_list *list)
{
    vector_each (event, list)
        event_deinit(event);
    vector_deinit(list);
}

void event_list_take_wrapped(event_list *list, bool *wants_memory, bool *wants_io)
{
    size_t kept = 0;

    vector_each (event, list) {
        *wants_memory |= event->kind == EVENT_MEMORY;
        *wants_io |= event->kind == EVENT_IO;
        if (event_needs_wrappers(event))
            event_deinit(event);
        else
            list->items[kept++] = *event;
    }
    list->count = kept;
    if (*wants_memory || *wants_io) {
        struct event clock = {.name = copy_text("CPUTIME")};
        generic_resolve(clock.name, &clock);
        vector_push(list, clock);
    }
}

/* One CPU clock serves every clock in the list, and it goes first. */
static struct event take_clocks(event_list *list, bool *wants_wall)
{
    struct event clock = {.kind = EVENT_COUNTER};
    size_t kept = 0;

    vector_each (event, list) {
        *wants_wall |= event->kind == EVENT_WALL_TIME;
        if (event->kind == EVENT_COUNTER) {
            list->items[kept++] = *event;
        } else if (clock.kind == EVENT_COUNTER || !(clock.period || clock.rate)) {
            event_deinit(&clock);
            clock = *event;
        } else {
            event_deinit(event);
        }
    }
    list->count = kept;
    return clock;
}

void event_list_prepare_sampling(event_list *list, uint64_t rate, bool *wants_wall)
{
    struct event clock = take_clocks(list, wants_wall);

    if (clock.kind == EVENT_COUNTER && (*wants_wall || !list->count)) {
        clock.name = copy_text("CPUTIME");
        generic_resolve(clock.name, &clock);
    }
    if (clock.kind != EVENT_COUNTER) {
        uint64_t clock_rate = clock.rate ? clock.rate : rate;
        if (!clock.period)
            clock.period = (SECOND / MICROSECOND + clock_rate / 2) / clock_rate;
        clock.rate = 0;
        clock.group = 0;
        clock.kind = EVENT_CPU_TIME;
        vector_splice(list, 0, 0, &clock, 1);
    }
    vector_each (event, list) {
        if (!event->period && !event->rate)
            event->rate = rate;
    }
}

struct perf_event_attr event_attribute(const struct event *event, const struct event_code *code)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = code->type,
        .config = code->config[0],
        .config1 = code->config[1],
        .config2 = code->config[2],
        .bp_type = code->breakpoint_access,
        .exclude_user = event->kernel_only,
        .exclude_kernel = event->user_only,
        .exclude_hv = event->user_only || event->kernel_only,
        .precise_ip = event->precision < BEST_PRECISION ? event->precision : BEST_PRECISION - 1,
    };
}
