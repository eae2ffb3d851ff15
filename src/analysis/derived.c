#include "analysis/derived.h"

#include "analysis/recorded_events.h"
#include "base/console.h"
#include "events/installed.h"
#include "events/machine_constants.h"
#include "events/metrics.h"

#include <ctype.h>
#include <strings.h>
#include <sys/utsname.h>

#define BLANKS " \t\r\n"
#define LONGEST_DEFINITION 4096
#define MOST_STEPS 100000

struct derivation {
    const struct profile *profile;
    derived_list *list;
    struct catalog *catalog;
    struct metric_set set;
    const char *core_type; /* whose events plain names mean, or NULL */
};

static const char *metric_name(const struct profile *profile, uint32_t metric)
{
    return profile_text(profile, profile->metrics.items[metric].name);
}

static const struct derived *column_named(const derived_list *list, const char *name)
{
    vector_each (derived, list) {
        if (strcasecmp(derived->name, name) == 0)
            return derived;
    }
    return NULL;
}

static bool find_event(void *context, const char *name, struct metric_input *input,
                       struct error *error)
{
    const struct derivation *derivation = context;
    AUTO_FREE char *own = derivation->core_type ? format_text("%s/%s/", derivation->core_type, name)
                                                : copy_text(name);

    *input = (struct metric_input){.number = find_recorded_event(derivation->profile, own)};
    if (strcasecmp(name, DURATION_NAME) == 0)
        return fail(error, "only a whole run has a duration; use `sonde stat -M`");
    return input->number != NO_RECORDED_EVENT || fail(error, "give them to `sonde record -e`");
}

static bool was_recorded_here(const struct profile *profile)
{
    struct utsname system;

    uname(&system);
    vector_each (run, &profile->runs) {
        if (strcmp(profile_text(profile, run->host), system.nodename) != 0)
            return false;
    }
    return profile->runs.count;
}

static bool find_constant(void *context, const char *name, double *value, struct error *error)
{
    const struct derivation *derivation = context;
    const struct derived *given = column_named(derivation->list, name);

    if (given && given->steps.count == 1 && given->steps.items[0].operation == FORMULA_CONSTANT) {
        *value = given->steps.items[0].constant;
        return true;
    }
    /* A function's samples are of one thread. */
    *value = 0;
    return strcasecmp(name, "core_wide") == 0 ||
           (was_recorded_here(derivation->profile) &&
            machine_constant(catalog_pmus(derivation->catalog), name, value, error)) ||
           fail(error, "the profile does not say what #%s was; put --derive %s=VALUE first", name,
                name);
}

/* instructions:u over cycles:k is no IPC. A formula that asks for a level means it. */
static bool check_levels(const struct derivation *derivation, const struct computed_metric *metric,
                         struct error *error)
{
    const struct metric_definition *definition = metric_named(&derivation->set, metric->name);
    const char *first = NULL;

    vector_each (step, &metric->steps) {
        if (step->operation != FORMULA_INPUT || !definition || definition->object)
            continue;
        const char *name = metric_name(derivation->profile, step->metric);
        first = first ? first : name;
        if (privilege_level(name) != privilege_level(first))
            return fail(error, "%s would compare %s with %s, which counts other privilege levels",
                        metric->name, first, name);
    }
    return true;
}

static bool compute_named(struct derivation *derivation, const char *name, metric_list *metrics,
                          struct error *error)
{
    struct metric_inputs inputs = {.find_event = find_event,
                                   .find_constant = find_constant,
                                   .context = derivation,
                                   .lack = "this profile cannot give"};
    AUTO_VECTOR char_vector left_out = {0};

    if (!metric_list_add(metrics, &derivation->set, name, &inputs, &left_out, error))
        return false;
    if (left_out.count)
        say("this profile lacks events for %s", left_out.items);
    vector_each (metric, metrics) {
        if (!check_levels(derivation, metric, error))
            return false;
    }
    return true;
}

/* perf records an event of a hybrid CPU once for each type of core. */
static bool compute_by_core_type(struct derivation *derivation, const char *name,
                                 metric_list *metrics)
{
    static const char *const core_types[] = {"cpu_core", "cpu_atom", "cpu_lowpower"};
    struct error unused;

    for (size_t i = 0; i < COUNT_OF(core_types); i++) {
        CLEANUP(metric_list_deinit) metric_list own = {0};
        derivation->core_type = core_types[i];
        if (!compute_named(derivation, name, &own, &unused))
            continue;
        vector_each (metric, &own) {
            vector_push(metrics, {.name = format_text("%s[%s]", metric->name, core_types[i]),
                                  .steps = metric->steps});
            metric->steps = (formula){0};
        }
    }
    derivation->core_type = NULL;
    return metrics->count;
}

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

/* Names have dashes, colons and slashes of their own, so the longest that fits wins. */
static bool read_profile_metric(struct formula_parser *parser, const struct profile *profile)
{
    struct formula_step step = {.operation = FORMULA_INPUT};
    size_t longest = 0;

    for (uint32_t metric = 0; metric < profile->metrics.count; metric++) {
        const char *name = metric_name(profile, metric);
        size_t length = strlen(name);
        /* cycles will do for cycles:u. */
        if (length > 2 && name[length - 2] == ':' && strncasecmp(parser->at, name, length) != 0)
            length -= 2;
        if (length > longest && !strncasecmp(parser->at, name, length) &&
            !is_name_character(parser->at[length])) {
            longest = length;
            step.metric = metric;
        }
    }
    parser->at += longest;
    if (longest)
        vector_push(parser->steps, step);
    return longest;
}

static bool read_name(struct formula_parser *parser)
{
    struct derivation *derivation = parser->context;
    CLEANUP(metric_list_deinit) metric_list metrics = {0};
    int length = 0;

    if (read_profile_metric(parser, derivation->profile))
        return true;
    while (is_name_character(parser->at[length]))
        length++;
    AUTO_FREE char *name = format_text("%.*s", length, parser->at);
    const struct derived *column = column_named(derivation->list, name);
    if (!column && !metric_named(&derivation->set, name))
        return fail(parser->error,
                    "'%s' does not start with a number or a metric of this profile; `sonde info` "
                    "lists them",
                    parser->at);
    if (!column && !compute_named(derivation, name, &metrics, parser->error))
        return false;
    if (!column && metrics.count != 1)
        return fail(parser->error, "%s has a value for each type of core", name);
    const formula *steps = column ? &column->steps : &metrics.items[0].steps;
    if (parser->steps->count + steps->count > MOST_STEPS)
        return fail(parser->error, "it has more than %d steps", MOST_STEPS);
    vector_append(parser->steps, steps->items, steps->count);
    parser->at += length;
    return true;
}

static bool add_formula(struct derivation *derivation, const char *definition, struct error *error)
{
    const char *name = definition + strspn(definition, BLANKS);
    size_t length = strcspn(name, "=");
    AUTO_VECTOR formula steps = {0};
    struct formula_parser parser = {.at = name + length + 1,
                                    .steps = &steps,
                                    .read_name = read_name,
                                    .context = derivation,
                                    .error = error};

    if (!formula_parse(&parser))
        return false;
    while (strchr(BLANKS, name[length - 1]))
        length--;
    vector_push(derivation->list, {.name = format_text("%.*s", (int)length, name), .steps = steps});
    steps = (formula){0};
    return true;
}

static bool add_names(struct derivation *derivation, const char *names, struct error *error)
{
    AUTO_FREE char *copy = copy_text(names);
    char *rest = NULL;

    for (char *name = strtok_r(copy, BLANKS ",", &rest); name;
         name = strtok_r(NULL, BLANKS ",", &rest)) {
        CLEANUP(metric_list_deinit) metric_list metrics = {0};
        if (!compute_named(derivation, name, &metrics, error) &&
            (metrics.count || !compute_by_core_type(derivation, name, &metrics)))
            return false;
        vector_each (metric, &metrics) {
            if (column_named(derivation->list, metric->name))
                continue;
            vector_push(derivation->list,
                        {.name = copy_text(metric->name), .steps = metric->steps});
            metric->steps = (formula){0};
        }
    }
    return true;
}

static bool add_definition(struct derivation *derivation, const char *definition,
                           struct error *error)
{
    char first = definition[strspn(definition, BLANKS ",")];

    if (!first || first == '=' || strlen(definition) > LONGEST_DEFINITION)
        return fail(error,
                    "--derive takes a metric such as ipc, or NAME=FORMULA of at most %d "
                    "characters, such as cpi=cycles/instructions",
                    LONGEST_DEFINITION);
    return (strchr(definition, '=') ? add_formula : add_names)(derivation, definition, error) ||
           fail(error, "in --derive '%.200s', %s", definition, error->message);
}

bool derived_list_add_all(derived_list *list, const struct profile *profile,
                          const text_vector *definitions, const text_vector *metric_files,
                          struct error *error)
{
    if (!definitions->count)
        return true;
    CLEANUP(catalog_cleanup) struct catalog *catalog = open_catalog(NULL, metric_files, error);
    struct derivation derivation = {.profile = profile, .list = list, .catalog = catalog};
    bool is_added = catalog && metric_set_init(&derivation.set, catalog_metrics(catalog), error);

    vector_each (definition, definitions)
        is_added = is_added && add_definition(&derivation, *definition, error);
    metric_set_deinit(&derivation.set);
    return is_added;
}

bool derived_list_add(derived_list *list, const struct profile *profile, const char *definition,
                      struct error *error)
{
    return derived_list_add_all(list, profile, &(text_vector){.items = &definition, .count = 1},
                                &(text_vector){0}, error);
}

void derived_list_deinit(derived_list *list)
{
    vector_each (derived, list) {
        free(derived->name);
        vector_deinit(&derived->steps);
    }
    vector_deinit(list);
}

static double cost_of(const void *costs, uint32_t metric)
{
    return (double)((const uint64_t *)costs)[metric];
}

double derived_value(const struct derived *derived, const uint64_t *costs)
{
    return formula_value(&derived->steps, cost_of, costs);
}
