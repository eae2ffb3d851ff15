#include "events/event_table.h"

#include "base/number_list.h"
#include "base/registers.h"
#include "base/text.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/param.h>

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
#define EQUAL_BIT ((uint64_t)1 << 36)
#define HIGH_MASK_SHIFT 40
#define UNCORE_FIXED_CODE 0xff

struct entry_reader {
    const json_t *object;
    const char *bad_key;
};

static const char *text_at(const struct entry_reader *reader, const char *key)
{
    return text_of_key(reader->object, key);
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

static const char *keep(struct event_table *table, const char *text)
{
    return arena_text(&table->texts, text, strlen(text));
}

/* The files give the fixed counters' events a code of zero. The kernel wants the codes by which any
 * counter would count them, and takes 0x100 to mean INST_RETIRED.PREC_DIST. */
static const struct {
    const char *name;
    uint64_t code;
    uint64_t config;
} fixed_events[] = {
    {"INST_RETIRED.ANY", 0xc0, 0},
    {"INST_RETIRED.ANY_P", 0xc0, 0},
    {"CPU_CLK_UNHALTED.THREAD", 0x3c, 0},
    {"CPU_CLK_UNHALTED.CORE", 0x3c, 0},
    {"CPU_CLK_UNHALTED.THREAD_ANY", 0x3c, ANY_THREAD_BIT},
    {"CPU_CLK_UNHALTED.REF", 0, 3 << MASK_SHIFT},
};

static void read_core_encoding(struct entry_reader *reader, struct table_entry *entry)
{
    /* perf's files join the mask's two bytes, and perfmon's keep them apart. */
    uint64_t mask =
        number_at(reader, "UMask", UINT16_MAX) | number_at(reader, "UMaskExt", UINT8_MAX) << 8;

    entry->code = number_at(reader, "EventCode", UINT16_MAX);
    entry->extra = number_at(reader, "MSRValue", UINT64_MAX);
    entry->counters = read_counters(reader);
    entry->config = (mask & UINT8_MAX) << MASK_SHIFT | mask >> 8 << HIGH_MASK_SHIFT |
                    number_at(reader, "CounterMask", UINT8_MAX) << THRESHOLD_SHIFT |
                    number_at(reader, "EdgeDetect", 1) * EDGE_BIT |
                    number_at(reader, "Invert", 1) * INVERT_BIT |
                    number_at(reader, "AnyThread", 1) * ANY_THREAD_BIT |
                    number_at(reader, "Equal", 1) * EQUAL_BIT;
    for (size_t i = 0; i < COUNT_OF(fixed_events); i++) {
        if (strcasecmp(fixed_events[i].name, text_at(reader, "EventName")) == 0) {
            entry->code = fixed_events[i].code;
            entry->config = fixed_events[i].config;
        }
    }
}

/* The keys of an uncore event, and the kernel's names for those fields. */
static const char *const uncore_fields[][2] = {
    {"ConfigCode", "config"},
    {"EventidCode", "eventid"},
    {"PortMask", "ch_mask"},
    {"FCMask", "fc_mask"},
    {"CounterMask", "cmask"},
    {"EdgeDetect", "edge"},
    {"Invert", "inv"},
    {"NodeType", "type"},
    {"RdWrMask", "rdwrmask"},
    {"EnAllCores", "enallcores"},
    {"EnAllSlices", "enallslices"},
    {"SliceId", "sliceid"},
    {"ThreadMask", "threadmask"},
};

static void add_term(char_vector *terms, const char *field, uint64_t value)
{
    if (value)
        text_format(terms, "%s=0x%" PRIx64 ",", field, value);
}

/* "" for the few events that perfmon describes in ways of its own. */
static const char *read_uncore_terms(struct event_table *table, struct entry_reader *reader)
{
    AUTO_VECTOR char_vector terms = {0};
    const char *filter = text_at(reader, "Filter");
    uint64_t code =
        number_at(reader, "EventCode", UINT32_MAX) | number_at(reader, "ExtSel", UINT8_MAX) << 8;
    uint64_t mask = number_at(reader, "UMask", UINT64_MAX);

    if (!strcasecmp(text_at(reader, "CounterType"), "FREERUN") || !strcasecmp(filter, "Filter1"))
        return "";
    /* Where those two are given, the extension only repeats them. */
    if (!number_at(reader, "PortMask", UINT64_MAX) && !number_at(reader, "FCMask", UINT64_MAX))
        mask |= number_at(reader, "UMaskExt", UINT64_MAX) << 8;
    bool is_fixed = strcasecmp(text_at(reader, "Counter"), "FIXED") == 0;
    text_append(&terms, "config=0,");
    add_term(&terms, "event", is_fixed ? UNCORE_FIXED_CODE : code);
    add_term(&terms, "umask", is_fixed ? 0 : mask);
    for (size_t i = 0; i < COUNT_OF(uncore_fields); i++)
        add_term(&terms, uncore_fields[i][1], number_at(reader, uncore_fields[i][0], UINT64_MAX));
    text_append(&terms, strchr(filter, '=') ? filter : "");
    return keep(table, terms.items);
}

static const char *pmu_of_unit(const char *unit)
{
    static const char *const renamed[][2] = {
        {"cpu", ""},         {"CBO", "cbox"},     {"SBO", "sbox"},
        {"QPI LL", "qpi"},   {"UPI LL", "upi"},   {"iMPH-U", "arb"},
        {"L3PMC", "amd_l3"}, {"DFPMC", "amd_df"}, {"UMCPMC", "amd_umc"},
    };

    for (size_t i = 0; i < COUNT_OF(renamed); i++) {
        if (strcasecmp(renamed[i][0], unit) == 0)
            return renamed[i][1];
    }
    return unit;
}

static bool has_encoding(const json_t *object)
{
    return json_object_get(object, "EventCode") || json_object_get(object, "UMask") ||
           json_object_get(object, "ConfigCode") || json_object_get(object, "EventidCode") ||
           json_object_get(object, "Counter") || json_object_get(object, "SampleAfterValue") ||
           json_object_get(object, "Unit");
}

static bool add_entry(struct event_table *table, const json_t *object, struct error *error)
{
    struct entry_reader reader = {.object = object, .bad_key = NULL};
    const char *name = text_at(&reader, "EventName");
    const char *brief = text_at(&reader, "BriefDescription");
    const char *unit = pmu_of_unit(text_at(&reader, "Unit"));
    size_t event_length = strcspn(name, ".");

    if (!*name || !has_encoding(object))
        return true;
    struct table_entry entry = {
        .event = arena_text(&table->texts, name, event_length),
        .mask = keep(table, name + event_length + (name[event_length] == '.')),
        .description = keep(table, *brief ? brief : text_at(&reader, "PublicDescription")),
        .unit = keep(table, *unit ? unit : text_at(&reader, CORE_TYPE_KEY)),
        .unit_is_core_type = !*unit,
        .scale = keep(table, text_at(&reader, "ScaleUnit")),
        .mask_combines = number_at(&reader, "UMaskCombines", 1),
        .mask_is_default = number_at(&reader, "UMaskIsDefault", 1),
    };
    if (*unit && !starts_with(unit, "cpu_"))
        entry.terms = read_uncore_terms(table, &reader);
    else
        read_core_encoding(&reader, &entry);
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

bool event_table_init(struct event_table *table, const char *path, const json_t *objects,
                      struct error *error)
{
    *table = (struct event_table){
        .name = format_text("%.*s", (int)strcspn(base_name(path), "."), base_name(path))};
    for (size_t i = 0; i < json_array_size(objects); i++) {
        if (!add_entry(table, json_array_get(objects, i), error))
            return fail(error, "in %s, %s", path, error->message);
    }
    vector_sort(&table->entries, compare_entries);
    return true;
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
    if (chosen->terms && more)
        return fail(error, "give the modifiers of %s as terms, as in %s/edge/", chosen->event,
                    chosen->event);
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

/* Where the kernel does not describe the PMU, the code is laid out as on x86, unless it is Arm's.
 */
static uint64_t plain_config(const struct table_entry *entry)
{
    if (HOST_CPU != CPU_X86_64 && !entry->config)
        return entry->code;
    return entry->config | (entry->code & UINT8_MAX) | entry->code >> 8 << HIGH_CODE_SHIFT;
}

static bool has_code_for(const struct event *event, const struct pmu *pmu)
{
    for (size_t i = 0; i < event->code_count; i++) {
        if (event->codes[i].pmu == pmu->number)
            return true;
    }
    return false;
}

static bool add_code(const struct pmu *pmu, const struct table_entry *entry, struct event *event,
                     struct error *error)
{
    struct event_code *code = add_pmu_code(event, pmu);

    if (entry->terms && !*entry->terms)
        return fail(error,
                    "%s needs a filter or a free-running counter; perf's file for this CPU "
                    "has its encoding",
                    entry->event);
    if (entry->terms)
        return apply_pmu_terms(pmu, entry->terms, event, code, error);
    code->config[0] = entry->config;
    code->config[1] = entry->extra;
    if (!set_pmu_field(pmu, "event", entry->code, code))
        code->config[0] = plain_config(entry);
    return true;
}

static void describe(const struct table_entry *entry, struct event *event)
{
    char *unit;

    event->description = copy_text(entry->description);
    event->counters = entry->counters;
    if (!entry->terms && (HOST_CPU == CPU_X86_64 || entry->counters))
        event->register_value = event_select_value(plain_config(entry), event);
    event->scale = strtod(entry->scale, &unit);
    if (*unit && !event->unit)
        event->unit = copy_text(unit);
}

/* Unknown if this machine has no PMU for the entry. */
static enum lookup add_codes(const pmu_list *pmus, const struct table_entry *entry,
                             struct event *event, struct error *error)
{
    bool is_for_any_core =
        !*entry->unit || (entry->unit_is_core_type && count_core_types(pmus) < 2);
    bool has_pmu = false;

    vector_each (pmu, pmus) {
        if (is_for_any_core ? !pmu->is_core
                            : !pmu_is_meant(pmus, pmu, entry->unit, strlen(entry->unit)))
            continue;
        has_pmu = true;
        if (!has_code_for(event, pmu) && !add_code(pmu, entry, event, error))
            return LOOKUP_FAILED;
    }
    if (!has_pmu && !is_for_any_core) {
        error_set(error, "this machine cannot count %s%s%s: it has no PMU named '%s'", entry->event,
                  *entry->mask ? "." : "", entry->mask, entry->unit);
        return LOOKUP_UNKNOWN;
    }
    if (!event->code_count)
        event_add_code(event, (struct event_code){.type = PERF_TYPE_RAW,
                                                  .config = {plain_config(entry), entry->extra}});
    if (!event->description)
        describe(entry, event);
    return LOOKUP_FOUND;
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
    for (const struct table_entry *entry = family.first; entry < family.end; entry++) {
        struct table_entry combined = *entry;
        if (is_first_of_unit(family, entry) &&
            combine(family, entry->unit, name + length, &combined, error) &&
            add_codes(table->is_for_this_machine ? pmus : &(pmu_list){0}, &combined, event,
                      error) == LOOKUP_FAILED) {
            while (event->code_count)
                event_remove_code(event, 0);
            break;
        }
    }
    event->is_for_other_cpu = !table->is_for_this_machine;
    return event->code_count ? LOOKUP_FOUND : LOOKUP_FAILED;
}

void event_table_each(const struct event_table *table, const struct event_visitor *visitor)
{
    AUTO_VECTOR VECTOR(struct unit_mask) masks = {0};

    for (const struct table_entry *next = table->entries.items;
         next && next < table->entries.items + table->entries.count;) {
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
