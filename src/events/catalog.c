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
};

struct catalog *catalog_create(const struct catalog_options *options)
{
    struct catalog *catalog = allocate(1, sizeof *catalog);

    catalog->options = *options;
    catalog->options.tables_folder = copy_text(options->tables_folder);
    return catalog;
}

void catalog_destroy(struct catalog *catalog)
{
    if (!catalog)
        return;
    vector_each (table, &catalog->tables)
        event_table_deinit(table);
    vector_deinit(&catalog->tables);
    pmu_list_deinit(&catalog->pmus);
    free((char *)catalog->options.tables_folder);
    free(catalog);
}

static const pmu_list *pmus_of(struct catalog *catalog)
{
    if (!catalog->pmus_are_read)
        pmu_list_read(&catalog->pmus, catalog->options.pmus_folder);
    catalog->pmus_are_read = true;
    return &catalog->pmus;
}

static bool add_table(struct catalog *catalog, const char *path, bool is_for_this_machine,
                      struct error *error)
{
    struct event_table table;

    if (!event_table_init(&table, path, error)) {
        event_table_deinit(&table);
        return false;
    }
    table.is_for_this_machine = is_for_this_machine;
    vector_push(&catalog->tables, table);
    return true;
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
    event->codes[event->code_count++] = code;
    return LOOKUP_FOUND;
}

static bool resolve_raw(const char *name, struct event *event)
{
    const char *digits = name + 1 + (strncasecmp(name, "r0x", strlen("r0x")) ? 0 : strlen("0x"));

    if (tolower((unsigned char)*name) != 'r' || !*digits || digits[strspn(digits, HEX_DIGITS)] ||
        strlen(digits) > 16)
        return false;
    event->codes[event->code_count++] =
        (struct event_code){.type = PERF_TYPE_RAW, .config = {strtoull(digits, NULL, 16)}};
    return true;
}

static enum lookup resolve_in_pmu(struct catalog *catalog, const char *pmu, const char *name,
                                  struct event *event, struct error *error)
{
    const struct event_table *table = table_named(catalog, pmu);
    AUTO_FREE char *for_libpfm = format_text("%s::%s", pmu, name);
    AUTO_FREE char *for_sysfs = format_text("%s/%s/", pmu, name);

    if (table)
        return event_table_resolve(table, pmus_of(catalog), name, event, error);
    if (pmu_named(pmus_of(catalog), pmu, strlen(pmu)) &&
        sysfs_resolve(pmus_of(catalog), for_sysfs, event, error) == LOOKUP_FOUND)
        return LOOKUP_FOUND;
    event->code_count = 0;
    return libpfm_resolve(for_libpfm, event, error);
}

static enum lookup resolve_on_machine(struct catalog *catalog, const char *name,
                                      struct event *event, struct error *error)
{
    enum lookup result = LOOKUP_UNKNOWN;

    if (strncasecmp(name, "mem:", strlen("mem:")) == 0)
        return resolve_breakpoint(name, event, error);
    if (generic_resolve(name, event) || resolve_raw(name, event)) {
        if (event->codes[0].type != PERF_TYPE_SOFTWARE)
            spread_over_core_types(pmus_of(catalog), event);
        return LOOKUP_FOUND;
    }
    vector_each (table, &catalog->tables) {
        if (!result && table->is_for_this_machine)
            result = event_table_resolve(table, pmus_of(catalog), name, event, error);
    }
    if (!result)
        result = sysfs_resolve(pmus_of(catalog), name, event, error);
    if (!result)
        result = tracepoint_resolve(name, event, error);
    return result ? result : libpfm_resolve(name, event, error);
}

static bool each_in(struct catalog *catalog, const char *pmu, const struct event_visitor *visitor)
{
    const struct event_table *named = pmu ? table_named(catalog, pmu) : NULL;
    bool found = generic_list(pmu, visitor);

    vector_each (table, &catalog->tables) {
        if (pmu ? table == named : table->is_for_this_machine)
            event_table_each(table, visitor);
    }
    vector_each (listed, pmus_of(catalog)) {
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
    if (result == LOOKUP_FOUND && !event->description)
        event->description = copy_text(name);
    return result == LOOKUP_UNKNOWN ? explain_unknown(catalog, pmu, own_name, error)
                                    : result == LOOKUP_FOUND;
}
