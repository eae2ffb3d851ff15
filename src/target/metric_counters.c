#include "target/metric_counters.h"

#include "base/json.h"
#include "events/machine_constants.h"
#include "target/trial.h"

#include <errno.h>
#include <strings.h>

bool metric_counters_init(struct metric_counters *counters, struct catalog *catalog,
                          const struct target *target, struct error *error)
{
    *counters = (struct metric_counters){
        .catalog = catalog, .target = target, .found_by_name = json_object(), .slots = NO_EVENT};
    return metric_set_init(&counters->set, catalog_metrics(catalog), error);
}

void metric_counters_deinit(struct metric_counters *counters)
{
    metric_set_deinit(&counters->set);
    event_list_deinit(&counters->events);
    json_decref(counters->found_by_name);
}

static bool check_countable(const struct target *target, const struct event *event,
                            struct error *error)
{
    struct perf_event_attr attribute;

    if (event->is_for_other_cpu || event_needs_wrappers(event))
        return fail(error, "this machine cannot count %s", event->name);
    /* Where perf may not count the kernel's own events, getrusage may. */
    if (event->codes[0].type == PERF_TYPE_SOFTWARE)
        return true;
    if (!target_attribute(target, event, event->codes, &attribute, error))
        return false;
    return event->codes[0].type == PERF_TYPE_TRACEPOINT ||
           can_count(event, target->may_see_kernel) ||
           explain_open_failure(target, event, errno, error);
}

/* An index into the events, or the text of an error. */
static json_t *look_up(struct metric_counters *counters, const char *name)
{
    struct event event;
    struct error error;
    size_t index = 0;

    if (!event_parse(&event, counters->catalog, name, &error))
        return json_text(error.message);
    while (index < counters->events.count &&
           !events_are_equal(&counters->events.items[index], &event))
        index++;
    bool is_new = index == counters->events.count;
    if (is_new && check_countable(counters->target, &event, &error)) {
        vector_push(&counters->events, event);
        return json_count(index);
    }
    event_deinit(&event);
    return is_new ? json_text(error.message) : json_count(index);
}

static bool find_event(void *context, const char *name, struct metric_input *input,
                       struct error *error)
{
    struct metric_counters *counters = context;

    *input = (struct metric_input){.number = NO_EVENT, .sources = 1, .scale = 1};
    if (strcasecmp(name, DURATION_NAME) == 0)
        return true;
    if (!json_object_get(counters->found_by_name, name))
        json_object_set_new_nocheck(counters->found_by_name, name, look_up(counters, name));
    const json_t *found = json_object_get(counters->found_by_name, name);
    if (json_is_string(found))
        return fail(error, "%s", json_string_value(found));
    input->number = (uint32_t)json_integer_value(found);
    const struct event *event = &counters->events.items[input->number];
    input->sources = event->code_count;
    input->scale = event_scale(event);
    if (!event_needs_slots(event))
        return true;
    struct metric_input leader;
    bool has_leader =
        strcmp(name, SLOTS_EVENT) != 0 && find_event(context, SLOTS_EVENT, &leader, error);
    counters->slots = has_leader ? leader.number : NO_EVENT;
    return has_leader;
}

static bool find_constant(void *context, const char *name, double *value, struct error *error)
{
    const struct metric_counters *counters = context;
    const pmu_list *pmus = catalog_pmus(counters->catalog);
    bool is_core_wide =
        counters->target->kind == TARGET_MACHINE && !counters->target->cpus_were_chosen;

    *value = is_core_wide;
    if (strcasecmp(name, "core_wide") == 0)
        return true;
    if (strcasecmp(name, "whole_cores") != 0)
        return machine_constant(pmus, name, value, error);
    bool shares_cores = machine_constant(pmus, "smt_on", value, error) && *value != 0;
    *value = 1;
    return is_core_wide || !shares_cores ||
           fail(error, "a core's two threads share that count, so it takes -a");
}

bool metric_counters_add(struct metric_counters *counters, const char *name, metric_list *metrics,
                         char_vector *left_out, struct error *error)
{
    struct metric_inputs inputs = {.find_event = find_event,
                                   .find_constant = find_constant,
                                   .context = counters,
                                   .lack = "this machine cannot count"};

    return metric_list_add(metrics, &counters->set, name, &inputs, left_out, error);
}

static bool fits(void *context, const struct event *const *events, size_t count)
{
    const struct metric_counters *counters = context;

    return can_count_together(events, count, counters->target->may_see_kernel);
}

bool metric_counters_pack(struct metric_counters *counters, metric_list *metrics,
                          event_list *opened, struct error *error)
{
    struct event_packing packing = {
        .events = &counters->events, .slots = counters->slots, .fits = fits, .context = counters};

    return pack_metric_events(&packing, metrics, opened, error);
}
