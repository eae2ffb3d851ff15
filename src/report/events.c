#include "report/events.h"

#include "base/json.h"
#include "base/text.h"
#include "events/counters.h"
#include "events/tracepoint.h"
#include "report/table.h"
#include "target/machine.h"
#include "target/trial.h"

#include <fnmatch.h>
#include <inttypes.h>

static json_t *codes_json(const struct event *event)
{
    json_t *codes = json_array();

    for (const struct event_code *code = event->codes; code < event->codes + event->code_count;
         code++)
        json_array_append_new(codes,
                              json_pack("{s:I, s:o, s:o}", "type", (json_int_t)code->type, "config",
                                        json_sprintf("0x%" PRIx64, code->config[0]), "cpus",
                                        json_text(code->cpus)));
    return codes;
}

bool print_event_codes(struct catalog *catalog, const text_vector *lists, bool as_json,
                       struct error *error)
{
    CLEANUP(event_list_deinit) event_list events = {0};
    CLEANUP(table_deinit) struct text_table table = {0};
    int counters[MAX_EVENTS];

    vector_each (list, lists) {
        if (!event_list_parse(&events, catalog, *list, error))
            return false;
    }
    if (!assign_counters(&events, counters, error))
        return false;
    json_t *list = json_array();
    table_column(&table, "event", ALIGN_LEFT);
    table_column(&table, "code", ALIGN_LEFT);
    table_column(&table, "counter", ALIGN_LEFT);
    table_column(&table, "perf type and config", ALIGN_LEFT);
    for (size_t i = 0; i < events.count; i++) {
        const struct event *event = &events.items[i];
        const struct event_code *first = event->codes;
        AUTO_FREE char *code = format_text(
            "0x%" PRIx64, event->register_value ? event->register_value : first->config[0]);
        AUTO_FREE char *config = format_text("0x%" PRIx64, first->config[0]);
        AUTO_FREE char *extra = format_text("0x%" PRIx64, first->config[1]);
        bool is_fixed = counters[i] >= FIRST_FIXED_COUNTER;
        json_array_append_new(list, json_pack("{s:o, s:s, s:o, s:b, s:I, s:s, s:s, s:o}", "name",
                                              json_text(event->name), "code", code, "counter",
                                              counters[i] == NO_COUNTER
                                                  ? json_null()
                                                  : json_integer(counters[i] % FIRST_FIXED_COUNTER),
                                              "fixed", is_fixed, "type", (json_int_t)first->type,
                                              "config", config, "config1", extra, "codes",
                                              codes_json(event)));
        table_text(&table, event->name);
        table_text(&table, code);
        table_cell(&table, counters[i] == NO_COUNTER ? "any" : "%s%d", is_fixed ? "fixed " : "",
                   counters[i] % FIRST_FIXED_COUNTER);
        table_cell(&table, "%u %s %s", first->type, config, first->config[1] ? extra : "");
        table_end_row(&table, EMPHASIS_NONE);
    }
    if (as_json) {
        print_json(stdout, json_pack("{s:o}", "events", list));
    } else {
        json_decref(list);
        table_print(&table, stdout, 0);
    }
    return true;
}

struct lister {
    const struct event_listing *chosen;
    struct catalog *catalog;
    enum perf_access access;
    char *glob;
    struct text_table table;
    json_t *list;
    size_t tracepoints_left_out;
};

static bool is_match(const struct lister *lister, const struct listed_event *event)
{
    bool found = !fnmatch(lister->glob, event->name, FNM_CASEFOLD) ||
                 !fnmatch(lister->glob, event->description, FNM_CASEFOLD);

    for (size_t i = 0; i < event->mask_count && !found; i++) {
        AUTO_FREE char *dotted = format_text("%s.%s", event->name, event->masks[i].name);
        found = !fnmatch(lister->glob, dotted, FNM_CASEFOLD);
    }
    return found;
}

static bool works_here(const struct lister *lister, const struct listed_event *listed)
{
    CLEANUP(event_list_deinit) event_list events = {0};
    AUTO_FREE char *name = format_text("%s%s%s", listed->name, listed->mask_count ? ":" : "",
                                       listed->mask_count ? listed->masks[0].name : "");
    struct error unused;

    /* Closing a tracepoint takes the kernel tens of milliseconds. */
    if (strcmp(listed->pmu, TRACEPOINT_PMU) == 0)
        return lister->access == PERF_WITH_KERNEL;
    if (!event_list_parse(&events, lister->catalog, name, &unused) ||
        events.items[0].is_for_other_cpu)
        return false;
    return events.items[0].kind != EVENT_COUNTER ||
           (lister->access != PERF_DENIED &&
            can_count(events.items, lister->access == PERF_WITH_KERNEL));
}

static void add_masks(struct lister *lister, const struct listed_event *event, json_t *masks)
{
    const struct event_listing *chosen = lister->chosen;

    for (const struct unit_mask *mask = event->masks;
         mask && mask < event->masks + event->mask_count; mask++) {
        json_array_append_new(masks,
                              json_pack("{s:o, s:o, s:o, s:b}", "name", json_text(mask->name),
                                        "value", json_count(mask->value), "description",
                                        json_text(mask->description), "default", mask->is_default));
        if (!chosen->with_masks && !chosen->pattern && !chosen->pmu)
            continue;
        table_cell(&lister->table, "  :%s", mask->name);
        table_text(&lister->table, "");
        table_text(&lister->table, "");
        table_cell(&lister->table, "%s%s", mask->description,
                   mask->is_default ? " (the default)" : "");
        table_end_row(&lister->table, EMPHASIS_NONE);
    }
}

static void list_event(void *context, const struct listed_event *event)
{
    struct lister *lister = context;
    const struct event_listing *chosen = lister->chosen;

    if (!is_match(lister, event))
        return;
    if (!chosen->pattern && !chosen->pmu && !chosen->as_json &&
        strcmp(event->pmu, TRACEPOINT_PMU) == 0) {
        lister->tracepoints_left_out++;
        return;
    }
    bool works = works_here(lister, event);
    json_t *masks = json_array();
    table_text(&lister->table, event->name);
    table_text(&lister->table, event->pmu);
    table_text(&lister->table, works ? "yes" : "no");
    table_cell(&lister->table, "%s%s", event->description,
               event->masks_combine ? " (its unit masks combine)" : "");
    table_end_row(&lister->table, works || chosen->pmu ? EMPHASIS_NONE : EMPHASIS_DIM);
    add_masks(lister, event, masks);
    json_array_append_new(
        lister->list, json_pack("{s:o, s:o, s:o, s:b, s:o}", "name", json_text(event->name), "pmu",
                                json_text(event->pmu), "description", json_text(event->description),
                                "available", works, "unit_masks", masks));
}

bool print_events(struct catalog *catalog, const struct event_listing *chosen, struct error *error)
{
    AUTO_FREE char *glob = format_text("*%s*", chosen->pattern ? chosen->pattern : "");
    struct lister lister = {.chosen = chosen,
                            .catalog = catalog,
                            .access = probe_perf(error, NULL),
                            .glob = glob,
                            .list = json_array()};

    table_column(&lister.table, "event", ALIGN_LEFT);
    table_column(&lister.table, "from", ALIGN_LEFT);
    table_column(&lister.table, "works", ALIGN_LEFT);
    table_column(&lister.table, "description", ALIGN_ELASTIC);
    bool is_listed =
        catalog_each(catalog, &(struct event_visitor){.visit = list_event, .context = &lister},
                     error) &&
        (json_array_size(lister.list) || chosen->as_json ||
         fail(error, "no event matches '%s'%s", glob,
              tracepoints_are_readable() ? "" : "; tracepoints are not readable here"));
    if (is_listed && chosen->as_json)
        print_json(stdout, json_pack("{s:O}", "events", lister.list));
    else if (is_listed)
        table_print(&lister.table, stdout, 0);
    if (lister.tracepoints_left_out)
        printf("\nAnd %zu tracepoints: sonde events --pmu " TRACEPOINT_PMU "\n",
               lister.tracepoints_left_out);
    json_decref(lister.list);
    table_deinit(&lister.table);
    return is_listed;
}
