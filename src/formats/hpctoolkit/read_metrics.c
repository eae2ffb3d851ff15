/* A database's metrics, and each thread's costs in them. */
#include "base/order.h"
#include "formats/hpctoolkit/reader.h"
#include "profile/limits.h"

#include <math.h>

#define MOST_TOTAL_WEIGHT 0x1p62
/* A difference between sums of doubles that is this much smaller than they are is their error. */
#define RELATIVE_ERROR 1e-13

/* hpcprof leaves the instructions out of the tree, and with them most values of the point scope. So
 * inclusive values are read where there are any. */
static void read_metric(struct db_reader *reader, const struct db_metrics *section,
                        struct db_metric metric)
{
    struct db_file *meta = &reader->meta;
    struct db_array instances = db_array(meta, metric.instances_at, metric.instance_count,
                                         section->instance_size, sizeof(struct db_instance));
    struct offered_metric offered = {.name = db_string(meta, metric.name_at)};
    const char *unit;
    int id = -1;

    for (size_t i = 0; i < instances.count && !offered.is_inclusive; i++) {
        struct db_instance instance = db_item(&instances, struct db_instance, i);
        uint8_t type = db_read(meta, struct db_scope, instance.scope_at).type;
        offered.is_inclusive = type == SCOPE_TYPE_EXECUTION;
        if (offered.is_inclusive || type == SCOPE_TYPE_POINT)
            id = instance.id;
    }
    free(sonde_metric_name(offered.name, &unit));
    offered.scale = strcmp(unit, TIME_UNIT) == 0 ? US_A_SECOND : 1;
    if (id >= 0)
        *vector_slot(&reader->metric_of_id, id) = vector_push(&reader->metrics, offered) + 1;
}

void read_metrics(struct db_reader *reader)
{
    struct db_file *meta = &reader->meta;
    struct db_metrics section = db_section(meta, struct db_metrics, META_METRICS);
    struct db_array metrics =
        db_array(meta, section.at, section.count, section.metric_size, sizeof(struct db_metric));

    _Static_assert(MAX_METRICS == 1024, "the fault says so");
    if (metrics.count > MAX_METRICS)
        db_fail(meta, "has more than 1024 metrics");
    for (size_t i = 0; i < metrics.count && !meta->fault; i++)
        read_metric(reader, &section, db_item(&metrics, struct db_metric, i));
    if (!reader->metrics.count)
        db_fail(meta, "has no metric with values for its threads");
}

/* hpcrun traces by its clock, or else the GPU's operations. Sonde puts the traced metric first. */
static uint32_t find_traced_metric(const struct db_reader *reader)
{
    static const char *const preferred[] = {"CPUTIME (sec)", "REALTIME (sec)", "GPUOP (sec)", NULL};

    for (size_t i = 0; i < COUNT_OF(preferred) && !reader->is_own_export; i++) {
        vector_each (metric, &reader->metrics) {
            if (metric->total && (!preferred[i] || strcmp(metric->name, preferred[i]) == 0))
                return metric - reader->metrics.items;
        }
    }
    return 0;
}

/* Two metrics that differ only in their units keep those in their names. */
static uint32_t adopt_metric(struct profile *profile, const struct offered_metric *offered)
{
    const char *unit;
    AUTO_FREE char *short_name = sonde_metric_name(offered->name, &unit);
    const char *name = short_name;

    vector_each (metric, &profile->metrics) {
        if (strcmp(profile_text(profile, metric->name), short_name) == 0)
            name = offered->name;
    }
    uint32_t id = profile_metric(profile, name, unit, 0);
    struct metric *metric = profile_edit_metric(profile, id);
    if (metric->combining != COMBINING_LEVEL)
        metric->combining = COMBINING_UNTIMED;
    return id;
}

uint32_t *adopt_metrics(struct db_reader *reader)
{
    uint32_t *rows = allocate(reader->metrics.count, sizeof *rows);
    uint32_t traced = find_traced_metric(reader);

    adopt_metric(reader->profile, &reader->metrics.items[traced]);
    for (uint32_t i = 0; i < reader->metrics.count; i++) {
        if (i != traced && reader->metrics.items[i].total)
            rows[i] = adopt_metric(reader->profile, &reader->metrics.items[i]);
    }
    return rows;
}

/* A context's value, or the negative of one of its children's. */
struct term {
    uint64_t key; /* the metric, and then the place */
    double weight;
};

typedef VECTOR(struct term) term_list;

static void add_terms(struct db_reader *reader, uint32_t place, struct db_metric_value value,
                      term_list *terms)
{
    uint32_t number =
        value.id < reader->metric_of_id.count ? reader->metric_of_id.items[value.id] : 0;

    if (!number)
        return;
    const struct offered_metric *metric = &reader->metrics.items[number - 1];
    double weight = value.value * metric->scale;
    if (!(weight >= 0 && weight < MOST_TOTAL_WEIGHT)) {
        db_fail(&reader->values, "has a value that is negative, too large or no number");
        return;
    }
    vector_push(terms, {.key = pair_key(number - 1, place), .weight = weight});
    if (place && metric->is_inclusive)
        vector_push(terms, {.key = pair_key(number - 1, reader->places.items[place].parent),
                            .weight = -weight});
}

static term_list read_terms(struct db_reader *reader, struct db_block block)
{
    struct db_file *file = &reader->values;
    struct db_array rows =
        db_array(file, block.rows_at, block.row_count, sizeof(struct db_context_row), 0);
    struct db_array values =
        db_array(file, block.values_at, block.value_count, sizeof(struct db_metric_value), 0);
    term_list terms = {0};

    for (size_t i = 0; i < rows.count && !file->fault; i++) {
        struct db_context_row row = db_item(&rows, struct db_context_row, i);
        uint64_t end = i + 1 < rows.count ? db_item(&rows, struct db_context_row, i + 1).first_value
                                          : values.count;
        uint32_t place = map_get(&reader->place_of_id, row.context);
        if (row.first_value > end || end > values.count)
            db_fail(file, "has values that are out of order");
        for (uint64_t at = row.first_value; (place || !row.context) && at < end && !file->fault;
             at++)
            add_terms(reader, place, db_item(&values, struct db_metric_value, at), &terms);
    }
    return terms;
}

static void add_cost(struct db_reader *reader, struct db_thread *thread, uint64_t key, double exact)
{
    struct cost cost = {.metric = key >> 32, .place = (uint32_t)key};
    struct offered_metric *metric = &reader->metrics.items[cost.metric];
    double rounded = fmax(round(exact + metric->fraction), 0);

    if (rounded + (double)reader->total_weight >= MOST_TOTAL_WEIGHT) {
        db_fail(&reader->values, "has values whose sum overflows");
        return;
    }
    cost.weight = (uint64_t)rounded;
    metric->fraction += exact - rounded;
    metric->total += cost.weight;
    reader->total_weight += cost.weight;
    if (cost.weight)
        vector_push(&thread->costs, cost);
}

void read_costs(struct db_reader *reader, struct db_thread *thread)
{
    AUTO_VECTOR term_list terms = read_terms(reader, thread->block);

    vector_sort_by_key(&terms);
    for (size_t i = 0; i < terms.count;) {
        uint64_t key = terms.items[i].key;
        double own = 0;
        double whole = 0;
        for (; i < terms.count && terms.items[i].key == key; i++) {
            own += terms.items[i].weight;
            whole = fmax(whole, terms.items[i].weight);
        }
        if (own > whole * RELATIVE_ERROR)
            add_cost(reader, thread, key, own);
    }
}
