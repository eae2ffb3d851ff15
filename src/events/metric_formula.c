#include "events/metric_formula.h"

#include "base/interner.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#define BLANKS " \t\r\n"
/* Of a formula with those that it refers to, each as often as it does. */
#define MOST_EXPANDED_BYTES MIB
#define MOST_ALIASES 1000
#define MIDR_VERSION 0x00f0000fU /* the variant and the revision */

struct compilation {
    const struct metric_set *set;
    const struct metric_inputs *inputs;
    size_t expanded_bytes;
    struct interner missing;
    struct interner causes;
    id_vector cause_of_missing;
};

/* The definition that is being read, within those that refer to it. */
struct scope {
    struct compilation *compilation;
    const struct metric_definition *definition;
    const struct scope *outer;
    bool is_translation; /* the text is Sonde's own, and has no aliases */
};

/* perfmon's names, in perf's terms. */
static const char *const translations[][2] = {
    {"PERF_METRICS.RETIRING", "topdown\\-retiring"},
    {"PERF_METRICS.BAD_SPECULATION", "topdown\\-bad\\-spec"},
    {"PERF_METRICS.FRONTEND_BOUND", "topdown\\-fe\\-bound"},
    {"PERF_METRICS.BACKEND_BOUND", "topdown\\-be\\-bound"},
    {"PERF_METRICS.HEAVY_OPERATIONS", "topdown\\-heavy\\-ops"},
    {"PERF_METRICS.BRANCH_MISPREDICTS", "topdown\\-br\\-mispredict"},
    {"PERF_METRICS.FETCH_LATENCY", "topdown\\-fetch\\-lat"},
    {"PERF_METRICS.MEMORY_BOUND", "topdown\\-mem\\-bound"},
    {"TSC", "msr@tsc@"},
    {"DURATIONTIMEINSECONDS", DURATION_NAME},
    {"DURATIONTIMEINMILLISECONDS", "1000 * " DURATION_NAME},
    {"SYSTEM_TSC_FREQ", "#system_tsc_freq"},
    {"HYPERTHREADING_ON", "#smt_on"},
    {"THREADS_PER_CORE", "1 + #smt_on"},
    {"SOCKET_COUNT", "#num_packages"},
    {"CORES_PER_SOCKET", "#num_cores / #num_packages"},
    {"CHAS_PER_SOCKET", "source_count(UNC_CHA_CLOCKTICKS)"},
    {"system.sockets[0].cpus.count * system.socket_count", "#num_cpus_online"},
};

/* perfmon's modifiers that take a number, and the kernel's names for those fields. */
static const char *const modifier_fields[][2] = {
    {"ocr_msr_val=", "offcore_rsp"},
    {"opc=", "filter_opc"},
    {"tid=", "filter_tid"},
    {"eq", "eq"},
    {"c", "cmask"},
    {"e", "edge"},
    {"i", "inv"},
    {"u", "umask"},
};

static bool read_name(struct formula_parser *parser);

static bool expand(struct formula_parser *outer, struct scope scope, const char *text)
{
    struct formula_parser parser = *outer;

    parser.at = text;
    parser.depth++;
    parser.context = &scope;
    scope.compilation->expanded_bytes += strlen(text) + 1;
    if (scope.compilation->expanded_bytes > MOST_EXPANDED_BYTES)
        return fail(parser.error, "its formula, with those that it uses, is longer than %zu MiB",
                    MOST_EXPANDED_BYTES / MIB);
    return formula_parse(&parser);
}

static bool expand_translation(struct formula_parser *parser, const char *text)
{
    struct scope scope = *(const struct scope *)parser->context;

    scope.is_translation = true;
    return expand(parser, scope, text);
}

static void add_missing(struct formula_parser *parser, const char *name, const char *cause)
{
    struct compilation *compilation = ((const struct scope *)parser->context)->compilation;
    uint32_t number = intern(&compilation->missing, name);

    *vector_slot(&compilation->cause_of_missing, number) = intern(&compilation->causes, cause);
    vector_push(parser->steps, {.operation = FORMULA_MISSING, .metric = number});
}

/* On a hybrid CPU, a plain name in the metric of one type of core means that type's event. */
static bool find_event(const struct scope *scope, const char *name, struct metric_input *input,
                       struct error *cause)
{
    const struct metric_inputs *inputs = scope->compilation->inputs;
    const char *core_type = scope->definition->core_type;
    int length = (int)strcspn(name, ":/");
    const char *terms = name[length] == '/' ? name + length + 1 : NULL;
    AUTO_FREE char *own = terms ? format_text("%s/%.*s,%s", core_type, length, name, terms)
                                : format_text("%s/%.*s/%s", core_type, length, name,
                                              name + length + (name[length] == ':'));

    return (*core_type && inputs->find_event(inputs->context, own, input, cause)) ||
           inputs->find_event(inputs->context, name, input, cause);
}

static void add_event(struct formula_parser *parser, const char *name)
{
    struct metric_input input;
    struct error cause;

    if (ends_with(name, "/R") || ends_with(name, ":R") || strstr(name, ":retire_latency"))
        add_missing(parser, name, "a retirement latency is sampled, not counted");
    else if (strstr(name, ":percore"))
        add_missing(parser, name, "counts are not added up by core");
    else if (find_event(parser->context, name, &input, &cause))
        vector_push(parser->steps, {.operation = FORMULA_INPUT, .metric = input.number});
    else
        add_missing(parser, name, cause.message);
}

static bool find_constant(struct formula_parser *parser, const char *name, double *value)
{
    const struct metric_inputs *inputs = ((struct scope *)parser->context)->compilation->inputs;
    struct error cause;

    if (inputs->find_constant(inputs->context, name + strlen("#"), value, &cause))
        return true;
    add_missing(parser, name, cause.message);
    return false;
}

static bool add_modifier_term(const char *modifier, char_vector *terms)
{
    for (size_t i = 0; i < COUNT_OF(modifier_fields); i++) {
        const char *value = modifier + strlen(modifier_fields[i][0]);
        if (starts_with(modifier, modifier_fields[i][0]) && isdigit((unsigned char)*value)) {
            text_format(terms, "%s%s=%s", terms->count ? "," : "", modifier_fields[i][1], value);
            return true;
        }
    }
    return false;
}

/* EVENT:c1:e1:SUP becomes EVENT/cmask=1,edge=1/k. */
static bool add_perfmon_event(struct formula_parser *parser, const char *text)
{
    AUTO_FREE char *copy = copy_text(text);
    AUTO_VECTOR char_vector terms = {0};
    char *rest = copy;
    const char *event = strsep(&rest, ":");
    const char *level = "";

    for (const char *modifier; (modifier = strsep(&rest, ":"));) {
        if (!strcasecmp(modifier, "SUP") || !strcasecmp(modifier, "USER")) {
            level = strcasecmp(modifier, "SUP") ? "u" : "k";
        } else if (!strcmp(modifier, "one_unit")) {
            AUTO_FREE char *mean = format_text("%s / source_count(%s)", event, event);
            return expand_translation(parser, mean);
        } else if (strcmp(modifier, "perf_metrics") != 0 && !add_modifier_term(modifier, &terms)) {
            add_event(parser, text);
            return true;
        }
    }
    AUTO_FREE char *name = terms.count ? format_text("%s/%s/%s", event, terms.items, level)
                                       : format_text("%s%s%s", event, *level ? ":" : "", level);
    add_event(parser, name);
    return true;
}

static const char *name_of_alias(const json_t *list, const char *alias)
{
    for (size_t i = 0; i < json_array_size(list) && i < MOST_ALIASES; i++) {
        if (strcmp(text_of_key(json_array_get(list, i), "Alias"), alias) == 0)
            return text_of_key(json_array_get(list, i), "Name");
    }
    return NULL;
}

static const char *translation_of(const json_t *object, const char *name)
{
    /* The top-down formulas use this name for the ticks of the whole measurement. */
    if (!strcmp(name, "SYSTEM_TSC_FREQ") && !strcmp(text_of_key(object, "Category"), "TMA"))
        return "#system_tsc_freq * " DURATION_NAME;
    for (size_t i = 0; i < COUNT_OF(translations); i++) {
        if (strcmp(translations[i][0], name) == 0)
            return translations[i][1];
    }
    return NULL;
}

/* A metric may have the name of an event that it uses, and only files' metrics use others. */
static const struct metric_definition *referred_metric(const struct scope *scope, const char *name)
{
    const struct metric_set *set = scope->compilation->set;
    const struct metric_definition *first = metric_named(set, name);
    const struct metric_definition *found = first;

    if (!scope->definition->object || scope->is_translation)
        return NULL;
    while (found && strcmp(found->core_type, scope->definition->core_type) != 0)
        found = next_definition(set, found);
    found = found ? found : first;
    for (; scope; scope = scope->outer) {
        if (scope->definition == found)
            return NULL;
    }
    return found;
}

static bool add_name(struct formula_parser *parser, const char *name)
{
    const struct scope *scope = parser->context;
    const json_t *object = scope->is_translation ? NULL : scope->definition->object;
    const char *event = name_of_alias(json_object_get(object, "Events"), name);
    const char *constant = name_of_alias(json_object_get(object, "Constants"), name);
    const char *translation = translation_of(object, event ? event : constant ? constant : name);
    const struct metric_definition *metric = referred_metric(scope, name);
    double value = NAN;

    if (translation || constant)
        return expand_translation(parser, translation ? translation : constant);
    if (event)
        return add_perfmon_event(parser, event);
    if (metric)
        return expand(
            parser,
            (struct scope){.compilation = scope->compilation, .definition = metric, .outer = scope},
            metric->formula);
    if (*name != '#' && strcmp(name, "NaN") != 0)
        add_event(parser, name);
    else if (*name != '#' || find_constant(parser, name, &value))
        formula_add_constant(parser->steps, value);
    return true;
}

/* Gives a name without its backslashes, and with slashes for the @ signs around its terms. */
static bool take_name(struct formula_parser *parser, char_vector *name)
{
    bool is_in_terms = false;

    for (parser->at += strspn(parser->at, BLANKS); *parser->at; parser->at++) {
        char next = *parser->at;
        if (next == '\\' && parser->at[1])
            next = *++parser->at;
        else if (next == '@')
            is_in_terms = !is_in_terms;
        else if (!isalnum((unsigned char)next) && !strchr(is_in_terms ? "_.:,=-" : "_.:#", next))
            break;
        text_append_bytes(name, next == '@' ? "/" : &next, 1);
    }
    return name->count || fail(parser->error, "'%.60s' is not a number or a name", parser->at);
}

/* Whether an Arm CPU is that model, in that version or a later one. */
static void add_model_test(struct formula_parser *parser, const char *model)
{
    uint64_t wanted = strtoull(model, NULL, 16);
    double value;

    if (!find_constant(parser, "#midr", &value))
        return;
    uint64_t own = value >= 0 && value <= UINT32_MAX ? (uint64_t)value : 0;
    formula_add_constant(parser->steps, (own & ~MIDR_VERSION) == (wanted & ~MIDR_VERSION) &&
                                            (own & MIDR_VERSION) >= (wanted & MIDR_VERSION));
}

static bool add_call(struct formula_parser *parser, const char *function, const char *argument)
{
    bool wants_sources = strcmp(function, "source_count") == 0;
    struct metric_input input;
    struct error cause;

    if (strcmp(function, "strcmp_cpuid_str") == 0) {
        add_model_test(parser, argument);
        return true;
    }
    bool is_found = find_event(parser->context, argument, &input, &cause);
    if (strcmp(function, "has_event") == 0)
        formula_add_constant(parser->steps, is_found);
    else if (!wants_sources && strcmp(function, "event_scale") != 0)
        return fail(parser->error, "there is no function named '%s'", function);
    else if (is_found && input.sources)
        formula_add_constant(parser->steps, wants_sources ? (double)input.sources : input.scale);
    else
        add_missing(parser, argument,
                    is_found ? "only `sonde stat` knows its PMUs and scale" : cause.message);
    return true;
}

static bool take_sign(struct formula_parser *parser, char sign)
{
    parser->at += strspn(parser->at, BLANKS);
    bool is_next = *parser->at == sign;
    parser->at += is_next;
    return is_next;
}

static bool read_name(struct formula_parser *parser)
{
    AUTO_VECTOR char_vector name = {0};
    AUTO_VECTOR char_vector argument = {0};

    if (!take_name(parser, &name))
        return false;
    if (take_sign(parser, '['))
        return fail(parser->error, "%s has an index, and the counts of a PMU's units are added up",
                    name.items);
    if (!take_sign(parser, '('))
        return add_name(parser, name.items);
    return take_name(parser, &argument) && add_call(parser, name.items, argument.items) &&
           (take_sign(parser, ')') || fail(parser->error, "a parenthesis is not closed"));
}

static bool check_nothing_missing(struct compilation *compilation, const formula *steps,
                                  char_vector *missing, struct error *error)
{
    vector_each (step, steps) {
        uint32_t *cause = step->operation == FORMULA_MISSING
                              ? vector_slot(&compilation->cause_of_missing, step->metric)
                              : NULL;
        if (!cause || !*cause)
            continue;
        if (!missing->count)
            error_set(error, "%s", interned(&compilation->causes, *cause));
        text_format(missing, "%s%s", missing->count ? "," : "",
                    interned(&compilation->missing, step->metric));
        *cause = 0; /* each is named once */
    }
    return !missing->count;
}

bool compile_metric(const struct metric_set *set, const struct metric_definition *definition,
                    const struct metric_inputs *inputs, formula *steps, char_vector *missing,
                    struct error *error)
{
    struct compilation compilation = {.set = set, .inputs = inputs};
    struct formula_parser parser = {.steps = steps, .read_name = read_name, .error = error};

    interner_init(&compilation.missing);
    interner_init(&compilation.causes);
    bool is_compiled =
        expand(&parser, (struct scope){.compilation = &compilation, .definition = definition},
               definition->formula) &&
        check_nothing_missing(&compilation, steps, missing, error);
    interner_deinit(&compilation.missing);
    interner_deinit(&compilation.causes);
    vector_deinit(&compilation.cause_of_missing);
    return is_compiled;
}
