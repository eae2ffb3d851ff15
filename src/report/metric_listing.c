#include "report/events.h"

#include "base/json.h"
#include "base/text.h"
#include "report/table.h"
#include "target/machine.h"
#include "target/metric_counters.h"

#include <fnmatch.h>

struct metric_lister {
    struct metric_counters counters;
    const struct event_listing *chosen;
    struct text_table table;
    json_t *list;
};

static json_t *events_json(const struct metric_lister *lister, const metric_list *metrics)
{
    json_auto_t *seen = json_object();
    json_t *names = json_array();

    vector_each (metric, metrics) {
        vector_each (step, &metric->steps) {
            if (step->operation != FORMULA_INPUT || step->metric == NO_EVENT)
                continue;
            const char *name = lister->counters.events.items[step->metric].name;
            if (!json_object_get(seen, name))
                json_array_append_new(names, json_text(name));
            json_object_set_new_nocheck(seen, name, json_true());
        }
    }
    return names;
}

static void list_metric(struct metric_lister *lister, const struct metric_definition *definition)
{
    CLEANUP(metric_list_deinit) metric_list metrics = {0};
    AUTO_VECTOR char_vector left_out = {0};
    struct error cause;
    bool works =
        metric_counters_add(&lister->counters, definition->name, &metrics, &left_out, &cause);

    table_text(&lister->table, definition->name);
    table_cell(&lister->table, "%.40s", definition->groups);
    table_text(&lister->table, works ? "yes" : "no");
    table_text(&lister->table, definition->description);
    table_end_row(&lister->table, works ? EMPHASIS_NONE : EMPHASIS_DIM);
    json_array_append_new(
        lister->list,
        json_pack("{s:o, s:o, s:o, s:b, s:o, s:o*}", "name", json_text(definition->name), "groups",
                  json_text(definition->groups), "description", json_text(definition->description),
                  "available", works, "events", events_json(lister, &metrics), "cause",
                  works ? NULL : json_text(cause.message)));
}

static bool list_matching(struct metric_lister *lister, struct error *error)
{
    const struct metric_set *set = &lister->counters.set;
    const char *pattern = lister->chosen->pattern;
    AUTO_FREE char *glob = format_text("*%s*", pattern ? pattern : "");

    vector_each (definition, &set->definitions) {
        if (metric_named(set, definition->name) == definition &&
            (!fnmatch(glob, definition->name, FNM_CASEFOLD) ||
             !fnmatch(glob, definition->groups, FNM_CASEFOLD) ||
             !fnmatch(glob, definition->description, FNM_CASEFOLD)))
            list_metric(lister, definition);
    }
    return json_array_size(lister->list) || lister->chosen->as_json ||
           fail(error, "no metric matches '%s'", glob);
}

bool print_metrics(struct catalog *catalog, const struct event_listing *chosen, struct error *error)
{
    struct target machine = {.kind = TARGET_MACHINE,
                             .may_see_kernel = probe_perf(error, NULL) == PERF_WITH_KERNEL};
    struct metric_lister lister = {.chosen = chosen, .list = json_array()};

    table_column(&lister.table, "metric", ALIGN_LEFT);
    table_column(&lister.table, "groups", ALIGN_LEFT);
    table_column(&lister.table, "works", ALIGN_LEFT);
    table_column(&lister.table, "description", ALIGN_ELASTIC);
    bool is_listed = metric_counters_init(&lister.counters, catalog, &machine, error) &&
                     list_matching(&lister, error);
    if (is_listed && chosen->as_json)
        print_json(stdout, json_pack("{s:O}", "metrics", lister.list));
    else if (is_listed)
        table_print(&lister.table, stdout, 0);
    json_decref(lister.list);
    table_deinit(&lister.table);
    metric_counters_deinit(&lister.counters);
    return is_listed;
}
