#include "events/metrics.h"

#include "base/text.h"
#include "events/builtin_metrics.h"
#include "events/metric_formula.h"

#include <strings.h>

#define MOST_SUGGESTED 4

const struct metric_definition *metric_named(const struct metric_set *set, const char *name)
{
    AUTO_FREE char *key = lower_case(name);
    json_int_t first = json_integer_value(json_object_get(set->first_by_name, key));

    return first ? &set->definitions.items[first - 1] : NULL;
}

static void add_definition(struct metric_set *set, struct metric_definition definition)
{
    const struct metric_definition *last = metric_named(set, definition.name);
    AUTO_FREE char *key = lower_case(definition.name);
    uint32_t number = (uint32_t)set->definitions.count + 1;

    if (last && last->object && !definition.object)
        return;
    while (last && last->next)
        last = next_definition(set, last);
    if (last)
        set->definitions.items[last - set->definitions.items].next = number;
    else
        json_object_set_new(set->first_by_name, key, json_integer(number));
    vector_push(&set->definitions, definition);
}

static const char *either_key(const json_t *object, const char *first, const char *second)
{
    return *text_of_key(object, first) ? text_of_key(object, first) : text_of_key(object, second);
}

bool metric_set_init(struct metric_set *set, const json_t *objects, struct error *error)
{
    *set = (struct metric_set){.first_by_name = json_object()};
    if (json_array_size(objects) > MAX_METRICS)
        return fail(error, "the files define more than %d metrics", MAX_METRICS);
    for (size_t i = 0; i < json_array_size(objects); i++) {
        const json_t *object = json_array_get(objects, i);
        const char *pmu = either_key(object, "Unit", CORE_TYPE_KEY);
        add_definition(set, (struct metric_definition){
                                .name = text_of_key(object, "MetricName"),
                                .groups = text_of_key(object, "MetricGroup"),
                                .scale_unit = either_key(object, "ScaleUnit", "UnitOfMeasure"),
                                .formula = either_key(object, "MetricExpr", "Formula"),
                                .description = text_of_key(object, "BriefDescription"),
                                .core_type = starts_with(pmu, "cpu_") ? pmu : "",
                                .object = object});
    }
    for (const struct builtin_metric *metric = builtin_metrics; metric->name; metric++) {
        for (size_t i = 0; i < COUNT_OF(metric->formulas) && metric->formulas[i]; i++)
            add_definition(set, (struct metric_definition){.name = metric->name,
                                                           .groups = metric->groups,
                                                           .scale_unit = metric->scale_unit,
                                                           .formula = metric->formulas[i],
                                                           .description = metric->description,
                                                           .core_type = ""});
    }
    return true;
}

void metric_set_deinit(struct metric_set *set)
{
    vector_deinit(&set->definitions);
    json_decref(set->first_by_name);
}

void metric_list_deinit(metric_list *list)
{
    vector_each (metric, list) {
        free(metric->name);
        free(metric->unit);
        vector_deinit(&metric->steps);
    }
    vector_deinit(list);
}

static bool is_listed(const metric_list *list, const char *name)
{
    vector_each (metric, list) {
        if (strcmp(metric->name, name) == 0)
            return true;
    }
    return false;
}

static bool has_other_core_type(const struct metric_set *set,
                                const struct metric_definition *definition)
{
    const struct metric_definition *other = metric_named(set, definition->name);

    while (other && strcmp(other->core_type, definition->core_type) == 0)
        other = next_definition(set, other);
    return other && *definition->core_type;
}

static bool add_defined(metric_list *list, const struct metric_set *set,
                        const struct metric_definition *definition,
                        const struct metric_inputs *inputs, char_vector *missing,
                        struct error *error)
{
    AUTO_FREE char *name = has_other_core_type(set, definition)
                               ? format_text("%s[%s]", definition->name, definition->core_type)
                               : copy_text(definition->name);
    AUTO_VECTOR formula steps = {0};
    char *unit;
    double scale = strtod(definition->scale_unit, &unit);

    if (is_listed(list, name))
        return true;
    if (!compile_metric(set, definition, inputs, &steps, missing, error))
        return false;
    if (unit != definition->scale_unit && scale != 1) {
        formula_add_constant(&steps, scale);
        formula_add_operation(&steps, '*');
    }
    vector_push(list, {.name = copy_text(name),
                       .unit = copy_text(strcmp(unit, "percent") ? unit : "%"),
                       .steps = steps});
    steps = (formula){0};
    return true;
}

/* Of the names that a formula lacks. */
static bool are_all_constants(const char *names)
{
    for (; *names == '#'; names++) {
        names = strchr(names, ',');
        if (!names)
            return true;
    }
    return false;
}

static bool add_named(metric_list *list, const struct metric_set *set,
                      const struct metric_definition *first, const struct metric_inputs *inputs,
                      struct error *error)
{
    AUTO_VECTOR char_vector needs = {0};
    bool is_added = false;

    for (const struct metric_definition *definition = first; definition;
         definition = next_definition(set, definition)) {
        AUTO_VECTOR char_vector missing = {0};
        if (add_defined(list, set, definition, inputs, &missing, error))
            is_added = true;
        else if (!missing.count)
            return fail(error, "in the metric %s, %s", first->name, error->message);
        else if (!first->next || first->object || are_all_constants(missing.items))
            text_format(&needs, "%s%.400s (%s)", needs.count ? "; or " : "", missing.items,
                        error->message);
        else
            text_format(&needs, "%s%s", needs.count ? "; or " : "", missing.items);
    }
    return is_added ||
           fail(error, "%s the metric %s, which needs %s", inputs->lack, first->name, needs.items);
}

static bool is_in_group(const struct metric_definition *definition, const char *group)
{
    for (const char *at = definition->groups; *(at += strspn(at, "; "));) {
        size_t length = strcspn(at, ";");
        if (length == strlen(group) && strncasecmp(at, group, length) == 0)
            return true;
        at += length;
    }
    return false;
}

static bool explain_unknown(const struct metric_set *set, const char *name, struct error *error)
{
    AUTO_VECTOR char_vector hint = {0};
    size_t count = 0;

    text_append(&hint, "");
    vector_each (definition, &set->definitions) {
        if (strcasestr(definition->name, name) &&
            metric_named(set, definition->name) == definition && count < MOST_SUGGESTED)
            text_format(&hint, "%s%s", count++ ? ", " : "the nearest are ", definition->name);
    }
    return fail(error,
                "there is no metric or group named '%s'; %s%s`sonde events --metrics` lists them, "
                "and --metric-file adds more",
                name, hint.items, count ? "; " : "");
}

bool metric_list_add(metric_list *list, const struct metric_set *set, const char *name,
                     const struct metric_inputs *inputs, char_vector *left_out, struct error *error)
{
    const struct metric_definition *named = metric_named(set, name);
    const struct metric_definition *first_member = NULL;
    const struct metric_definition *last_tried = NULL;
    struct error later_cause;
    bool has_added = false;

    if (named)
        return add_named(list, set, named, inputs, error);
    vector_each (definition, &set->definitions) {
        if (!is_in_group(definition, name))
            continue;
        /* A file's group takes the place of the built-in one. */
        if (first_member && first_member->object && !definition->object)
            break;
        named = metric_named(set, definition->name);
        if (named == last_tried)
            continue;
        if (add_named(list, set, named, inputs, first_member ? &later_cause : error))
            has_added = true;
        else
            text_format(left_out, "%s%s", left_out->count ? ", " : "", named->name);
        first_member = first_member ? first_member : definition;
        last_tried = named;
    }
    return first_member ? has_added : explain_unknown(set, name, error);
}
