/* What users type or save: event lists, event files and formulas. */
#include "fuzz.h"

#include "analysis/derived.h"
#include "events/catalog.h"
#include "events/counters.h"
#include "target/metric_counters.h"

#define EVENT_TABLES "tables"
#define MOST_RESOLVED 32

static char *text_of(struct bytes input)
{
    return format_text("%.*s", (int)input.size, input.size ? (const char *)input.data : "");
}

static void parse_list(struct catalog *catalog, const char *text)
{
    CLEANUP(event_list_deinit) event_list events = {0};
    int counters[MAX_EVENTS];
    struct error error;

    if (!event_list_parse(&events, catalog, text, &error))
        return;
    assign_counters(&events, counters, &error);
    event_list_prepare_sampling(&events, DEFAULT_RATE, &(bool){false});
    vector_each (event, &events) {
        for (size_t i = 0; i < event->code_count; i++)
            event_attribute(event, &event->codes[i]);
    }
}

void fuzz_event_list(struct bytes input)
{
    static struct catalog *catalogs[2];
    AUTO_FREE char *text = text_of(input);

    for (size_t i = 0; i < COUNT_OF(catalogs); i++) {
        if (!catalogs[i])
            catalogs[i] = catalog_create(&(struct catalog_options){
                .pmus_folder = SYSFS_PMUS, .tables_folder = EVENT_TABLES, .pmu = i ? "pii" : NULL});
        parse_list(catalogs[i], text);
    }
}

static void note_name(void *names, const struct listed_event *event)
{
    const char *mask = event->mask_count ? event->masks[event->mask_count - 1].name : "";

    vector_push((text_vector *)names, format_text("%s%s%s", event->name, *mask ? ":" : "", mask));
}

static double input_number(const void *context, uint32_t input)
{
    (void)context;
    return input;
}

static void compute_metrics(struct catalog *catalog)
{
    const struct target target = {.kind = TARGET_COMMAND};
    CLEANUP(metric_counters_deinit) struct metric_counters counters;
    CLEANUP(metric_list_deinit) metric_list metrics = {0};
    CLEANUP(event_list_deinit) event_list events = {0};
    AUTO_VECTOR char_vector left_out = {0};
    struct error error;

    if (!metric_counters_init(&counters, catalog, &target, &error))
        return;
    vector_each (definition, &counters.set.definitions) {
        if (!definition->object || definition - counters.set.definitions.items == MOST_RESOLVED)
            break;
        metric_counters_add(&counters, definition->name, &metrics, &left_out, &error);
        metric_counters_add(&counters, definition->groups, &metrics, &left_out, &error);
    }
    metric_counters_pack(&counters, &metrics, &events, &error);
    vector_each (metric, &metrics)
        formula_value(&metric->steps, input_number, NULL);
}

void fuzz_event_file(struct bytes input)
{
    const char *path = as_file(input);
    struct catalog *catalog = catalog_create(&(struct catalog_options){
        .pmus_folder = SYSFS_PMUS, .tables_folder = "/none", .pmu = strrchr(path, '/') + 1});
    AUTO_VECTOR text_vector names = {0};
    struct error error;

    if (catalog_add_file(catalog, path, &error))
        catalog_each(catalog, &(struct event_visitor){.visit = note_name, .context = &names},
                     &error);
    for (size_t i = 0; i < names.count; i++) {
        if (i < MOST_RESOLVED)
            parse_list(catalog, names.items[i]);
        free((char *)names.items[i]);
    }
    compute_metrics(catalog);
    catalog_destroy(catalog);
}

void fuzz_formula(struct bytes input)
{
    static const char *const metrics[] = {"cycles:u", "instructions", "cpu-time", "cpu/event=1/"};
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(derived_list_deinit) derived_list list = {0};
    AUTO_FREE char *text = text_of(input);
    struct error error;

    profile_init(&profile);
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        profile_metric(&profile, metrics[i], EVENT_UNIT, 1);
    if (derived_list_add(&list, &profile, text, &error))
        derived_value(list.items, (uint64_t[COUNT_OF(metrics)]){0, 1, 1000, UINT64_MAX});
}
