#include "events/event_table.h"

#include "base/file.h"
#include "base/number_list.h"
#include "base/registers.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <strings.h>
#include <sys/param.h>

#define LARGEST_FILE (64 * MIB)

/* The fields of PERFEVTSEL. AMD's has four more bits of event code, and Intel's newest eight of
 * unit mask. */
#define MASK_SHIFT 8
#define USER_BIT ((uint64_t)1 << 16)
#define KERNEL_BIT ((uint64_t)1 << 17)
#define EDGE_BIT ((uint64_t)1 << 18)
#define INTERRUPT_BIT ((uint64_t)1 << 20)
#define ANY_THREAD_BIT ((uint64_t)1 << 21)
#define ENABLE_BIT ((uint64_t)1 << 22)
#define INVERT_BIT ((uint64_t)1 << 23)
#define THRESHOLD_SHIFT 24
#define HIGH_CODE_SHIFT 32
#define HIGH_MASK_SHIFT 40

struct entry_reader {
    const json_t *object;
    const char *bad_key;
};

static const char *text_at(const struct entry_reader *reader, const char *key)
{
    const char *text = json_string_value(json_object_get(reader->object, key));

    return text ? text : "";
}

/* Of a list of alternatives, such as "0xB7, 0xBB", the first will do. */
static uint64_t number_at(struct entry_reader *reader, const char *key, uint64_t most)
{
    const json_t *field = json_object_get(reader->object, key);
    const char *text = text_at(reader, key);
    AUTO_FREE char *first = format_text("%.*s", (int)strcspn(text, ","), text);
    uint64_t value = json_is_true(field) ? 1 : (uint64_t)json_integer_value(field);

    if ((*text && !parse_integer(first, &value)) || value > most)
        reader->bad_key = key;
    return value;
}

static uint64_t read_counters(struct entry_reader *reader)
{
    const char *text = text_at(reader, "Counter");
    bool is_fixed = strncasecmp(text, "fixed", strlen("fixed")) == 0;
    AUTO_VECTOR number_list listed = {0};
    uint64_t counters = 0;

    number_list_parse(text + strcspn(text, "0123456789"), &listed);
    for (uint32_t counter = 0; counter < 64; counter++) {
        if (number_list_contains(&listed, counter))
            counters |= (uint64_t)1 << (is_fixed ? FIRST_FIXED_COUNTER + counter : counter) % 64;
    }
    return counters;
}

static uint64_t read_config(struct entry_reader *reader)
{
    uint64_t code = number_at(reader, "EventCode", UINT16_MAX);
    bool is_x86 = HOST_CPU == CPU_X86_64 || *text_at(reader, "UMask");

    return (is_x86 ? (code & 0xff) | code >> 8 << HIGH_CODE_SHIFT : code) |
           number_at(reader, "UMask", *text_at(reader, "Unit") ? UINT64_MAX : UINT8_MAX)
               << MASK_SHIFT |
           number_at(reader, "UMaskExt", UINT64_MAX) << HIGH_MASK_SHIFT |
           number_at(reader, "CounterMask", UINT8_MAX) << THRESHOLD_SHIFT |
           number_at(reader, "EdgeDetect", 1) * EDGE_BIT |
           number_at(reader, "Invert", 1) * INVERT_BIT |
           number_at(reader, "AnyThread", 1) * ANY_THREAD_BIT;
}

static const char *keep(struct event_table *table, const char *text)
{
    return arena_text(&table->texts, text, strlen(text));
}

static bool add_entry(struct event_table *table, const json_t *object, struct error *error)
{
    struct entry_reader reader = {.object = object, .bad_key = NULL};
    const char *name = text_at(&reader, "EventName");
    const char *brief = text_at(&reader, "BriefDescription");
    size_t event_length = strcspn(name, ".");

    /* perf's files also hold metrics, and references to events that other files define. */
    if (!*name || (!json_object_get(object, "EventCode") && !json_object_get(object, "UMask")))
        return true;
    struct table_entry entry = {
        .event = arena_text(&table->texts, name, event_length),
        .mask = keep(table, name + event_length + (name[event_length] == '.')),
        .description = keep(table, *brief ? brief : text_at(&reader, "PublicDescription")),
        .unit = keep(table, text_at(&reader, "Unit")),
        .config = read_config(&reader),
        .extra = number_at(&reader, "MSRValue", UINT64_MAX),
        .counters = read_counters(&reader),
        .mask_combines = number_at(&reader, "UMaskCombines", 1),
        .mask_is_default = number_at(&reader, "UMaskIsDefault", 1),
    };
    vector_push(&table->entries, entry);
    return !reader.bad_key ||
           fail(error, "the %s of %s is not a number that fits", reader.bad_key, name);
}

static int compare_entries(const void *a, const void *b)
{
    const struct table_entry *first = a;
    const struct table_entry *second = b;
    int order = strcasecmp(first->event, second->event);

    return order ? order : strcasecmp(first->mask, second->mask);
}

bool event_table_init(struct event_table *table, const char *path, struct error *error)
{
    AUTO_VECTOR char_vector text = {0};
    json_error_t cause;

    *table = (struct event_table){
        .name = format_text("%.*s", (int)strcspn(base_name(path), "."), base_name(path))};
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (file < 0 || !read_rest(file, LARGEST_FILE, &text))
        return errno == EFBIG
                   ? fail(error, "%s is too large for an event file, which is at most %zu MiB",
                          path, LARGEST_FILE / MIB)
                   : fail(error, "cannot read %s: %s", path, strerror(errno));
    struct bytes contents =
        without_byte_order_mark((struct bytes){.data = (uint8_t *)text.items, .size = text.count});
    json_t *root = json_loadb((const char *)contents.data, contents.size, 0, &cause);
    if (!root)
        return fail(error, "%s is not JSON: %s, at line %d", path, cause.text, cause.line);

    const json_t *events = json_is_array(root) ? root : json_object_get(root, "Events");
    bool is_sound = true;
    for (size_t i = 0; i < json_array_size(events) && is_sound; i++)
        is_sound = add_entry(table, json_array_get(events, i), error);
    json_decref(root);
    vector_sort(&table->entries, compare_entries);
    if (!is_sound)
        return fail(error, "in %s, %s", path, error->message);
    return table->entries.count ||
           fail(error,
                "%s has no events: it should be a list of objects with EventName and EventCode",
                path);
}

void event_table_deinit(struct event_table *table)
{
    free(table->name);
    vector_deinit(&table->entries);
    arena_deinit(&table->texts);
}

/* The entries of one event. */
struct family {
    const struct table_entry *first;
    const struct table_entry *end;
};

static struct family family_from(const struct event_table *table, const struct table_entry *first)
{
    struct family family = {.first = first, .end = first};

    while (family.end < table->entries.items + table->entries.count &&
           !strcasecmp(family.end->event, first->event))
        family.end++;
    return family;
}

/* The mask that starts the text. A mask's own name may have dots in it, so the longest wins. */
static const struct table_entry *mask_starting(struct family family, const char *unit,
                                               const char *text)
{
    const struct table_entry *best = NULL;

    for (const struct table_entry *entry = family.first; entry < family.end; entry++) {
        size_t length = strlen(entry->mask);
        if (length && !strcmp(entry->unit, unit) && !strncasecmp(entry->mask, text, length) &&
            strchr(":.", text[length]))
            best = entry;
    }
    return best;
}

static bool apply_modifier(const char *text, size_t length, uint64_t *config)
{
    AUTO_FREE char *field = format_text("%.*s", (int)length, text);
    char *digits = field;
    const char *letter = strsep(&digits, "=");
    uint64_t value = 1;

    if (digits && !parse_integer(digits, &value))
        return false;
    if (!strcasecmp(letter, "c") && digits && value <= UINT8_MAX)
        *config |= value << THRESHOLD_SHIFT;
    else if (value <= 1 && (!strcasecmp(letter, "e") || !strcasecmp(letter, "i")))
        *config |= value * (strcasecmp(letter, "e") ? INVERT_BIT : EDGE_BIT);
    else
        return false;
    return true;
}

static bool fail_with_masks(struct family family, const char *what, struct error *error)
{
    AUTO_VECTOR char_vector names = {0};

    text_append(&names, "");
    for (const struct table_entry *entry = family.first; entry < family.end; entry++) {
        if (*entry->mask)
            text_format(&names, "%s%s", names.count ? ", " : "; its unit masks are ", entry->mask);
    }
    return fail(error, "%s %s%s", family.first->event, what, names.items);
}

static bool combine(struct family family, const char *unit, const char *fields,
                    struct table_entry *result, struct error *error)
{
    const struct table_entry *chosen = NULL;
    uint64_t more = 0;

    for (const char *at = fields; *at++;) {
        const struct table_entry *mask = mask_starting(family, unit, at);
        size_t length = mask ? strlen(mask->mask) : strcspn(at, ":.");
        if (mask && chosen && mask != chosen && !(mask->mask_combines && chosen->mask_combines))
            return fail(error, "the unit masks %s and %s of %s do not combine", chosen->mask,
                        mask->mask, mask->event);
        if (!mask && !apply_modifier(at, length, &more)) {
            AUTO_FREE char *what =
                format_text("has no unit mask or modifier '%.*s'", (int)length, at);
            return fail_with_masks(family, what, error);
        }
        more |= mask ? mask->config : 0;
        chosen = mask ? mask : chosen;
        at += length;
    }
    for (const struct table_entry *entry = family.first; !chosen && entry < family.end; entry++) {
        if (!strcmp(entry->unit, unit) && (!*entry->mask || entry->mask_is_default))
            chosen = entry;
    }
    if (!chosen)
        return fail_with_masks(family, "needs a unit mask", error);
    *result = *chosen;
    result->config |= more;
    return true;
}

/* A configuration as the value of PERFEVTSEL, with the event's privilege levels. */
static uint64_t event_select_value(uint64_t config, const struct event *event)
{
    return config | INTERRUPT_BIT | ENABLE_BIT | (event->kernel_only ? 0 : USER_BIT) |
           (event->user_only ? 0 : KERNEL_BIT);
}

static bool add_code(const pmu_list *pmus, const struct table_entry *entry, struct event *event,
                     struct error *error)
{
    const struct pmu *pmu = pmu_named(pmus, entry->unit, strlen(entry->unit));
    struct event_code code = {.type = pmu ? pmu->type : PERF_TYPE_RAW,
                              .config = {entry->config, entry->extra}};

    if (*entry->unit && strcmp(entry->unit, "cpu") != 0 && !(pmu && pmu->is_core))
        return fail(error,
                    "%s belongs to %s, which is not a type of core on this machine; name such an "
                    "event by its PMU and "
                    "terms, as in PMU/event=1,umask=2/",
                    entry->event, entry->unit);
    if (pmu)
        memcpy(code.cpus, pmu->cpus, sizeof code.cpus);
    if (!event->code_count) {
        event->description = copy_text(entry->description);
        event->counters = entry->counters;
        event->register_value = HOST_CPU == CPU_X86_64 || entry->counters
                                    ? event_select_value(entry->config, event)
                                    : 0;
    }
    event->codes[event->code_count++] = code;
    return true;
}

static bool is_first_of_unit(struct family family, const struct table_entry *entry)
{
    while (strcmp(family.first->unit, entry->unit) != 0)
        family.first++;
    return family.first == entry;
}

enum lookup event_table_resolve(const struct event_table *table, const pmu_list *pmus,
                                const char *name, struct event *event, struct error *error)
{
    size_t length = strcspn(name, ":.");
    struct family family = {0};

    vector_each (entry, &table->entries) {
        if (!family.first && strlen(entry->event) == length &&
            !strncasecmp(entry->event, name, length))
            family = family_from(table, entry);
    }
    if (!family.first)
        return LOOKUP_UNKNOWN;
    /* perf's tables for a hybrid CPU list an event once for each type of core that has it. */
    for (const struct table_entry *entry = family.first;
         entry < family.end && event->code_count < MAX_EVENT_CODES; entry++) {
        struct table_entry combined = *entry;
        if (is_first_of_unit(family, entry) &&
            combine(family, entry->unit, name + length, &combined, error))
            add_code(pmus, &combined, event, error);
    }
    event->is_for_other_cpu = !table->is_for_this_machine;
    return event->code_count ? LOOKUP_FOUND : LOOKUP_FAILED;
}

void event_table_each(const struct event_table *table, const struct event_visitor *visitor)
{
    AUTO_VECTOR VECTOR(struct unit_mask) masks = {0};

    for (const struct table_entry *next = table->entries.items;
         next < table->entries.items + table->entries.count;) {
        struct family family = family_from(table, next);
        const char *description = family.first->description;
        size_t shared = strlen(description);
        masks.count = 0;
        for (; next < family.end; next++) {
            if (*next->mask)
                vector_push(&masks, {.name = next->mask,
                                     .description = next->description,
                                     .value = next->config >> MASK_SHIFT & UINT8_MAX,
                                     .is_default = next->mask_is_default});
            /* Masks' descriptions often begin with the event's own. */
            if (*family.first->mask && strcmp(next->description, description) != 0)
                shared = strncmp(next->description, description, strcspn(description, ":") + 1)
                             ? 0
                             : MIN(shared, strcspn(description, ":"));
        }
        AUTO_FREE char *summary = format_text("%.*s", (int)shared, description);
        vector_each (mask, &masks)
            mask->description +=
                shared && starts_with(mask->description + MIN(shared, strlen(mask->description)),
                                      ": ")
                    ? shared + 2
                    : 0;
        visitor->visit(visitor->context,
                       &(struct listed_event){.pmu = table->name,
                                              .name = family.first->event,
                                              .description = summary,
                                              .masks = masks.items,
                                              .mask_count = masks.count,
                                              .masks_combine = family.first->mask_combines});
    }
}
