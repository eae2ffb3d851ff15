/* Gives a thread's costs their times. The profile says how much each context cost, and the trace
 * when the thread was there. hpcrun's trace names only the function, so the costs of one call's
 * lines and loops are dealt evenly over all the visits to it. Totals stay those of the profile. */
#include "base/order.h"
#include "formats/hpctoolkit/reader.h"

#include <math.h>
#include <sys/param.h>

#define GOLDEN_FRACTION 0.6180339887

/* One event of a trace. */
struct visit {
    uint64_t group; /* a place */
    uint64_t end_us;
    uint64_t share; /* of its group's cost, against the other visits' */
};

typedef VECTOR(struct visit) visit_list;

struct grouped_cost {
    uint64_t group;
    struct cost cost;
};

void open_trace(struct db_reader *reader)
{
    struct db_traces head = db_section(&reader->trace, struct db_traces, ONLY_SECTION);

    reader->traces = db_array_of(&reader->trace, struct db_trace, head.list);
    reader->origin_ns = reader->traces.count ? head.first_ns : 0;
    for (uint32_t i = 0; i < reader->traces.count; i++)
        map_put(&reader->trace_of_profile, db_item(&reader->traces, struct db_trace, i).profile,
                i + 1);
}

static uint32_t group_of(const struct db_reader *reader, uint32_t place)
{
    return reader->is_own_export ? place : reader->places.items[place].call;
}

static uint64_t since_origin_us(const struct db_reader *reader, uint64_t time_ns)
{
    return saturating_sub(time_ns, reader->origin_ns) / NS_A_US;
}

uint64_t find_events(struct db_reader *reader, struct db_thread *thread)
{
    uint32_t number = map_get(&reader->trace_of_profile, thread->index);
    uint64_t last_ns = 0;
    uint64_t count = 0;

    if (!number || !thread->row)
        return 0;
    struct db_trace trace = db_item(&reader->traces, struct db_trace, number - 1);
    thread->events = db_array(&reader->trace, trace.begin_at,
                              (trace.end_at - trace.begin_at) / sizeof(struct db_event),
                              sizeof(struct db_event), 0);
    for (size_t i = 0; i < thread->events.count; i++) {
        struct db_event event = db_item(&thread->events, struct db_event, i);
        last_ns = MAX(last_ns, event.time_ns);
        count += event.context != 0;
    }
    reader->profile->threads.items[thread->row].end_us = since_origin_us(reader, last_ns);
    return count;
}

/* hpcrun notes each of a thread's samples as its period ends. An event of a GPU's, or of a time
 * that Sonde exported, begins a stretch that lasts until the next. */
static visit_list read_visits(const struct db_reader *reader, const struct db_thread *thread)
{
    struct profile *profile = reader->profile;
    struct db_array events = thread->events;
    bool has_stretches =
        thread->is_gpu_stream || (reader->is_own_export && metric_is_time(profile, 0));

    visit_list visits = {0};

    vector_reserve(&visits, events.count);
    for (size_t i = 0; i < events.count; i++) {
        struct db_event event = db_item(&events, struct db_event, i);
        uint64_t end_ns = has_stretches && i + 1 < events.count
                              ? db_item(&events, struct db_event, i + 1).time_ns
                              : event.time_ns;
        uint32_t place = map_get(&reader->place_of_id, event.context);
        struct visit visit = {.group = group_of(reader, place),
                              .end_us = since_origin_us(reader, end_ns),
                              .share = MAX(saturating_sub(end_ns, event.time_ns), 1)};

        if (place)
            vector_push(&visits, visit);
    }
    vector_sort_by_key(&visits);
    return visits;
}

/* Steps of this size come to each of `count` items once, and any run of them is spread evenly. */
static size_t even_stride(size_t count)
{
    for (size_t stride = (size_t)((double)count * GOLDEN_FRACTION);; stride++) {
        size_t divisor = count;
        for (size_t rest = stride; rest;) {
            size_t next = divisor % rest;
            divisor = rest;
            rest = next;
        }
        if (divisor == 1)
            return stride;
    }
}

/* Uses up the costs. */
static void deal(struct db_reader *reader, uint32_t thread, struct grouped_cost *costs,
                 uint64_t weight, const struct visit *visits, size_t count)
{
    size_t stride = even_stride(count);
    double all_shares = 0;
    double shares = 0;
    uint64_t dealt = 0;

    for (size_t i = 0; i < count; i++)
        all_shares += (double)visits[i].share;
    for (size_t i = 1, at = 0; i <= count; i++, at = (at + stride) % count) {
        struct sample sample = {
            .time_us = visits[at].end_us, .thread = thread, .quality = QUALITY_IMPORTED};
        shares += (double)visits[at].share;
        uint64_t due = i == count
                           ? weight
                           : MIN((uint64_t)round((double)weight * (shares / all_shares)), weight);
        for (; dealt < due; sample.quality = QUALITY_NOT_A_SAMPLE) {
            sample.stack = stack_of_place(reader, costs->cost.place);
            sample.weight = MIN(due - dealt, costs->cost.weight);
            vector_push(&reader->profile->samples, sample);
            dealt += sample.weight;
            costs->cost.weight -= sample.weight;
            costs += !costs->cost.weight;
        }
    }
}

uint64_t add_traced_samples(struct db_reader *reader, const struct db_thread *thread,
                            const cost_list *costs)
{
    AUTO_VECTOR visit_list visits = read_visits(reader, thread);
    AUTO_VECTOR VECTOR(struct grouped_cost) grouped = {0};
    struct profile *profile = reader->profile;
    size_t first_sample = profile->samples.count;
    uint64_t untraced = 0;

    vector_each (cost, costs)
        vector_push(&grouped, {.group = group_of(reader, cost->place), .cost = *cost});
    vector_sort_by_key(&grouped);
    for (size_t first = 0, end = 0; first < grouped.count; first = end) {
        uint64_t group = grouped.items[first].group;
        size_t earlier = group ? vector_count_up_to(&visits, group - 1) : 0;
        size_t count = vector_count_up_to(&visits, group) - earlier;
        struct visit last = {.end_us = profile->threads.items[thread->row].end_us, .share = 1};
        uint64_t weight = 0;
        for (; end < grouped.count && grouped.items[end].group == group; end++)
            weight += grouped.items[end].cost.weight;
        deal(reader, thread->row, grouped.items + first, weight,
             count ? visits.items + earlier : &last, MAX(count, 1));
        untraced += count ? 0 : weight;
    }
    if (grouped.count)
        sort_by_key(profile->samples.items + first_sample, profile->samples.count - first_sample,
                    sizeof(struct sample));
    return untraced;
}
