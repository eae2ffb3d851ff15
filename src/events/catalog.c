#include "events/catalog.h"

#include "base/file.h"
#include "base/registers.h"
#include "base/text.h"
#include "events/event_table.h"
#include "events/generic.h"
#include "events/libpfm.h"
#include "events/tracepoint.h"

#include <ctype.h>
#include <linux/hw_breakpoint.h>
#include <strings.h>
#include <sys/param.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"
#define SUGGESTION_COUNT 3
#define LONGEST_COMPARED_NAME 96

struct catalog {
    struct catalog_options options;
    bool pmus_are_read;
    pmu_list pmus;
    VECTOR(struct event_table) tables;
    json_t *metrics;
};

struct catalog *catalog_create(const struct catalog_options *options)
{
    struct catalog *catalog = allocate(1, sizeof *catalog);

    catalog->options = *options;
    catalog->options.tables_folder = copy_text(options->tables_folder);
    catalog->metrics = json_array();
    return catalog;
}

void catalog_destroy(struct catalog *catalog)
{
    if (!catalog)
        return;
    vector_each (table, &catalog->tables)
        event_table_deinit(table);
    vector_deinit(&catalog->tables);
    json_decref(catalog->metrics);
    pmu_list_deinit(&catalog->pmus);
    free((char *)catalog->options.tables_folder);
    free(catalog);
}

const pmu_list *catalog_pmus(struct catalog *catalog)
{
    if (!catalog->pmus_are_read)
        pmu_list_read(&catalog->pmus, catalog->options.pmus_folder);
    catalog->pmus_are_read = true;
    return &catalog->pmus;
}

const json_t *catalog_metrics(const struct catalog *catalog)
{
    return catalog->metrics;
}

static bool add_table(struct catalog *catalog, const char *path, bool is_for_this_machine,
                      struct error *error)
{
    json_auto_t *objects = read_event_file(path, error);
    size_t metrics_before = json_array_size(catalog->metrics);
    struct event_table table = {0};

    if (!objects || !event_table_init(&table, path, objects, error)) {
        event_table_deinit(&table);
        return false;
    }
    table.is_for_this_machine = is_for_this_machine;
    vector_push(&catalog->tables, table);
    for (size_t i = 0; i < json_array_size(objects); i++) {
        if (*text_of_key(json_array_get(objects, i), "MetricName"))
            json_array_append(catalog->metrics, json_array_get(objects, i));
    }
    return table.entries.count || json_array_size(catalog->metrics) > metrics_before ||
           fail(error,
                "%s has no events or metrics: it should be a list of objects with EventName and "
                "EventCode, or MetricName and MetricExpr",
                path);
}

bool catalog_add_file(struct catalog *catalog, const char *path, struct error *error)
{
    return add_table(catalog, path, true, error);
}

/* The tables that come with Sonde are for 32-bit CPUs, so none is ever this machine's. */
static const struct event_table *table_named(struct catalog *catalog, const char *name)
{
    const char *folder = catalog->options.tables_folder;
    struct error unused;

    vector_each (table, &catalog->tables) {
        if (strcasecmp(table->name, name) == 0)
            return table;
    }
    AUTO_FREE char *wanted = format_text("%s.json", name);
    AUTO_FREE char *file = find_name_in_folder(folder, wanted);
    AUTO_FREE char *path = file ? format_text("%s/%s", folder, file) : NULL;
    return path && add_table(catalog, path, false, &unused) ? vector_last(&catalog->tables) : NULL;
}

/* mem:ADDRESS[/LENGTH][:rwx] */
static enum lookup resolve_breakpoint(const char *name, struct event *event, struct error *error)
{
    AUTO_FREE char *copy = copy_text(name + strlen("mem:"));
    char *access = copy;
    char *length = strsep(&access, ":");
    const char *address = strsep(&length, "/");
    struct event_code code = {.type = PERF_TYPE_BREAKPOINT, .config[2] = HW_BREAKPOINT_LEN_4};

    for (const char *letter = access ? access : "rw"; *letter; letter++) {
        int lower = tolower((unsigned char)*letter);
        code.breakpoint_access |= lower == 'r'   ? HW_BREAKPOINT_R
                                  : lower == 'w' ? HW_BREAKPOINT_W
                                  : lower == 'x' ? HW_BREAKPOINT_X
                                                 : UINT32_MAX;
    }
    if (code.breakpoint_access == HW_BREAKPOINT_X)
        code.config[2] = HOST_CPU == CPU_X86_64 ? sizeof(long) : HW_BREAKPOINT_LEN_4;
    if (!parse_integer(address, &code.config[1]) ||
        (length && !parse_integer(length, &code.config[2])) || !code.breakpoint_access ||
        code.breakpoint_access > HW_BREAKPOINT_X)
        return lookup_failure(
            error, "a breakpoint is mem:ADDRESS[/LENGTH][:r, :w, :rw or :x], not '%s'", name);
    event_add_code(event, code);
    return LOOKUP_FOUND;
}

static bool resolve_raw(const char *name, struct event *event)
{
    const char *digits = name + 1 + (strncasecmp(name, "r0x", strlen("r0x")) ? 0 : strlen("0x"));

    if (tolower((unsigned char)*name) != 'r' || !*digits || digits[strspn(digits, HEX_DIGITS)] ||
        strlen(digits) > 16)
        return false;
    event_add_code(
        event, (struct event_code){.type = PERF_TYPE_RAW, .config = {strtoull(digits, NULL, 16)}});
    return true;
}

/* Undoes a lookup that failed half way. */
static void forget_codes(struct event *event)
{
    while (event->code_count)
        event_remove_code(event, event->code_count - 1);
}

static enum lookup resolve_in_pmu(struct catalog *catalog, const char *pmu, const char *name,
                                  struct event *event, struct error *error)
{
    const struct event_table *table = table_named(catalog, pmu);
    AUTO_FREE char *for_libpfm = format_text("%s::%s", pmu, name);
    AUTO_FREE char *for_sysfs = format_text("%s/%s/", pmu, name);

    if (table)
        return event_table_resolve(table, catalog_pmus(catalog), name, event, error);
    if (pmu_named(catalog_pmus(catalog), pmu, strlen(pmu)) &&
        sysfs_resolve(catalog_pmus(catalog), for_sysfs, event, error) == LOOKUP_FOUND)
        return LOOKUP_FOUND;
    forget_codes(event);
    return libpfm_resolve(catalog_pmus(catalog), for_libpfm, event, error);
}

/* Each type of core may have a file of its own, so all are asked. */
static enum lookup resolve_in_files(struct catalog *catalog, const char *name, struct event *event,
                                    struct error *error)
{
    enum lookup result = LOOKUP_UNKNOWN;

    vector_each (table, &catalog->tables) {
        if (table->is_for_this_machine &&
            event_table_resolve(table, catalog_pmus(catalog), name, event, error))
            result = event->code_count ? LOOKUP_FOUND : LOOKUP_FAILED;
    }
    return result;
}

static enum lookup resolve_name(struct catalog *catalog, const char *name, struct event *event,
                                struct error *error)
{
    if (generic_resolve(name, event) || resolve_raw(name, event)) {
        if (event->codes[0].is_of_core && event->kind == EVENT_COUNTER)
            spread_over_core_types(catalog_pmus(catalog), event);
        return LOOKUP_FOUND;
    }
    enum lookup result = resolve_in_files(catalog, name, event, error);
    if (!result)
        result = sysfs_resolve(catalog_pmus(catalog), name, event, error);
    if (!result)
        result = tracepoint_resolve(name, event, error);
    return result ? result : libpfm_resolve(catalog_pmus(catalog), name, event, error);
}

static enum lookup resolve_preset(struct catalog *catalog, const struct preset *preset,
                                  struct event *event, struct error *error)
{
    const char *name =
        preset_event(preset, catalog->options.cpu.maker ? catalog->options.cpu : own_cpu_traits());

    if (!name)
        return lookup_failure(error,
                              "this machine cannot count %s: no one event of its CPU counts just "
                              "that; the nearest is %s",
                              preset->name, preset->nearest);
    if (resolve_name(catalog, name, event, error) != LOOKUP_FOUND || event->is_for_other_cpu)
        return lookup_failure(error,
                              "this machine cannot count %s: it needs %s, which neither the "
                              "kernel, libpfm nor an --event-file has; the nearest is %s",
                              preset->name, name, preset->nearest);
    return LOOKUP_FOUND;
}

/* Keeps an event's codes for the PMUs that are meant, or for all, and applies terms to them. */
static enum lookup adjust_codes(const pmu_list *pmus, const char *pmu_name, const char *terms,
                                struct event *event, struct error *error)
{
    for (size_t i = event->code_count; i--;) {
        struct event_code *code = &event->codes[i];
        const struct pmu *pmu = pmu_of_code(pmus, code);
        uint64_t config = code->config[0];
        if (!pmu || (pmu_name && !pmu_is_meant(pmus, pmu, pmu_name, strlen(pmu_name))))
            event_remove_code(event, i);
        else if (!apply_pmu_terms(pmu, terms, event, code, error))
            return LOOKUP_FAILED;
        else if (code->type != pmu->type && code->type != PERF_TYPE_RAW &&
                 code->config[0] != config)
            return lookup_failure(error, "a generic event takes no terms but a period");
    }
    event->register_value = 0;
    return event->code_count ? LOOKUP_FOUND
                             : lookup_failure(error, "this machine has no such PMU for that event");
}

/* PMU/TERMS/, where the first term may be an event from any table; or EVENT/TERMS/. */
static enum lookup resolve_with_terms(struct catalog *catalog, const char *name,
                                      struct event *event, struct error *error)
{
    enum lookup by_kernel = sysfs_resolve(catalog_pmus(catalog), name, event, error);
    AUTO_FREE char *head = copy_text(name);
    char *terms = strchr(head, '/');
    struct error cause;

    if (by_kernel == LOOKUP_FOUND || !ends_with(terms + 1, "/"))
        return by_kernel;
    forget_codes(event);
    *terms++ = '\0';
    terms[strlen(terms) - 1] = '\0';
    bool names_pmu = by_kernel == LOOKUP_FAILED;
    const char *own = names_pmu ? strsep(&terms, ",") : head;
    enum lookup result =
        strpbrk(own, "=/") ? LOOKUP_UNKNOWN : resolve_name(catalog, own, event, &cause);
    if (result == LOOKUP_FOUND)
        result = adjust_codes(catalog_pmus(catalog), names_pmu ? head : NULL, terms ? terms : "",
                              event, &cause);
    if (result == LOOKUP_FAILED)
        return lookup_failure(error, "in '%s', %s", name, cause.message);
    if (result == LOOKUP_UNKNOWN && !names_pmu)
        error_set(error, "this machine cannot count %s: it has no PMU named '%s'", name, head);
    return result ? result : LOOKUP_FAILED;
}

static enum lookup resolve_on_machine(struct catalog *catalog, const char *name,
                                      struct event *event, struct error *error)
{
    if (strncasecmp(name, "mem:", strlen("mem:")) == 0)
        return resolve_breakpoint(name, event, error);
    if (strchr(name, '/'))
        return resolve_with_terms(catalog, name, event, error);
    if (preset_named(name))
        return resolve_preset(catalog, preset_named(name), event, error);
    return resolve_name(catalog, name, event, error);
}

static bool each_in(struct catalog *catalog, const char *pmu, const struct event_visitor *visitor)
{
    const struct event_table *named = pmu ? table_named(catalog, pmu) : NULL;
    bool found = generic_list(pmu, visitor);

    if (!pmu || !strcasecmp(pmu, PRESET_FAMILY))
        presets_each(visitor);
    vector_each (table, &catalog->tables) {
        if (pmu ? table == named : table->is_for_this_machine)
            event_table_each(table, visitor);
    }
    vector_each (listed, catalog_pmus(catalog)) {
        if (!pmu || !strcasecmp(pmu, listed->name)) {
            sysfs_each(listed, visitor);
            found = true;
        }
    }
    if (!pmu || !strcasecmp(pmu, TRACEPOINT_PMU))
        tracepoint_each(visitor);
    return named || libpfm_each(pmu, visitor) || found;
}

bool catalog_each(struct catalog *catalog, const struct event_visitor *visitor, struct error *error)
{
    return each_in(catalog, catalog->options.pmu, visitor) ||
           fail(error,
                "there is no PMU or table named '%s'; Sonde has ppro, pii, p6 and pm, and libpfm "
                "has such as skl, "
                "icx and amd64_fam19h_zen4",
                catalog->options.pmu);
}

struct suggestions {
    const char *typed;
    char *names[SUGGESTION_COUNT];
    size_t distances[SUGGESTION_COUNT];
};

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST_COMPARED_NAME + 1];
    size_t length = strnlen(b, LONGEST_COMPARED_NAME);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < LONGEST_COMPARED_NAME; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t changed =
                diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static void consider(void *context, const struct listed_event *event)
{
    struct suggestions *best = context;
    size_t allowed = strlen(best->typed) / 3 + 1;
    size_t distance = edit_distance(best->typed, event->name);
    size_t worst = SUGGESTION_COUNT - 1;

    if (strcasestr(event->name, best->typed))
        distance = MIN(distance, allowed);
    if (distance > allowed || (best->names[worst] && distance >= best->distances[worst]))
        return;
    free(best->names[worst]);
    for (; worst && (!best->names[worst - 1] || best->distances[worst - 1] > distance); worst--) {
        best->names[worst] = best->names[worst - 1];
        best->distances[worst] = best->distances[worst - 1];
    }
    best->names[worst] = copy_text(event->name);
    best->distances[worst] = distance;
}

static bool explain_unknown(struct catalog *catalog, const char *pmu, const char *name,
                            struct error *error)
{
    AUTO_FREE char *event_part = format_text("%.*s", (int)strcspn(name, pmu ? ":." : ""), name);
    struct suggestions best = {.typed = event_part};
    AUTO_VECTOR char_vector hint = {0};

    if (!each_in(catalog, pmu, &(struct event_visitor){.visit = consider, .context = &best}))
        return fail(error, "there is no PMU or table named '%s'", pmu);
    for (size_t i = 0; i < SUGGESTION_COUNT && best.names[i]; i++) {
        text_format(&hint, "%s%s", i ? ", " : "the nearest are ", best.names[i]);
        free(best.names[i]);
    }
    if (!hint.count && !pmu && strchr(name, ':') && !tracepoints_are_readable())
        text_append(&hint, "if it is a tracepoint, /sys/kernel/tracing must be mounted and "
                           "readable, which takes root");
    else if (!hint.count)
        text_format(&hint, "`sonde events%s%s` lists them", pmu ? " --pmu " : "", pmu ? pmu : "");
    return fail(error, "there is no event named '%s'%s%s; %s", event_part, pmu ? " in " : "",
                pmu ? pmu : "", hint.items);
}

bool catalog_resolve(struct catalog *catalog, const char *name, struct event *event,
                     struct error *error)
{
    const char *separator = strstr(name, "::");
    AUTO_FREE char *prefix = separator ? format_text("%.*s", (int)(separator - name), name) : NULL;
    const char *pmu = prefix ? prefix : catalog->options.pmu;
    const char *own_name = separator ? separator + strlen("::") : name;
    enum lookup result = pmu ? resolve_in_pmu(catalog, pmu, own_name, event, error)
                             : resolve_on_machine(catalog, name, event, error);

    if (result == LOOKUP_UNKNOWN && !prefix && pmu && generic_resolve(name, event))
        result = LOOKUP_FOUND;
    if (result == LOOKUP_UNKNOWN && !prefix && preset_named(name))
        result = resolve_preset(catalog, preset_named(name), event, error);
    if (result == LOOKUP_FOUND && !event->description)
        event->description = copy_text(name);
    return result == LOOKUP_UNKNOWN ? explain_unknown(catalog, pmu, own_name, error)
                                    : result == LOOKUP_FOUND;
}
