/* The merger and the session, on sources that play a list of times. */
#include "base/clock.h"
#include "base/order.h"
#include "session/session.h"
#include "sources/merger.h"
#include "test.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define SOURCE_COUNT 4
#define RECORDS_EACH 500

typedef VECTOR(uint64_t) time_list;

struct scripted {
    struct engine engine;
    uint32_t number;
    time_list times;
    size_t next;
    uint64_t round_ns;
    size_t rounds;
    size_t observed;
};

static uint64_t next_time(const struct scripted *scripted)
{
    bool is_due = scripted->next < scripted->times.count &&
                  scripted->times.items[scripted->next] <= scripted->round_ns;

    return is_due ? scripted->times.items[scripted->next] : NO_RECORD;
}

static uint64_t gather(struct source *source, uint64_t until_ns)
{
    ((struct scripted *)source)->round_ns = until_ns;
    return next_time((struct scripted *)source);
}

static uint64_t drain(struct source *source, uint64_t until_ns, const struct sink *sink)
{
    struct scripted *scripted = (struct scripted *)source;

    while (next_time(scripted) <= until_ns)
        deliver(sink, &(struct record){.kind = RECORD_THROTTLE,
                                       .tid = scripted->number,
                                       .time_ns = scripted->times.items[scripted->next++]});
    return next_time(scripted);
}

static void end_round(struct source *source, uint64_t round_ns, const struct sink *sink)
{
    (void)sink;
    ((struct scripted *)source)->rounds++;
    source->next_round_ns = round_ns + SECOND;
}

static void observe(struct source *source, const struct record *record)
{
    struct scripted *scripted = (struct scripted *)source;

    assert_int_not_equal(record->tid, scripted->number);
    scripted->observed++;
}

static struct scripted scripted_source(uint32_t number)
{
    return (struct scripted){.number = number,
                             .engine.name = "scripted",
                             .engine.source = {.next_round_ns = UINT64_MAX,
                                               .gather = gather,
                                               .drain = drain,
                                               .end_round = end_round,
                                               .observe = observe}};
}

/* A record's key sorts by time, and then by source. */
static void note_key(void *context, const struct record *record)
{
    vector_push((time_list *)context, record->time_ns * SOURCE_COUNT + record->tid);
}

TEST(sources_merge_as_if_all_their_records_were_sorted)
{
    for (unsigned seed = 1; seed <= 20; seed++) {
        struct scripted sources[SOURCE_COUNT];
        AUTO_VECTOR time_list expected = {0};
        AUTO_VECTOR time_list merged = {0};
        CLEANUP(merger_deinit)
        struct merger merger = {.sink = {.deliver = note_key, .context = &merged}};
        uint64_t random = seed;

        for (uint32_t i = 0; i < SOURCE_COUNT; i++) {
            sources[i] = scripted_source(i);
            for (uint64_t time_ns = 0; sources[i].times.count < RECORDS_EACH;) {
                vector_push(&sources[i].times, time_ns);
                vector_push(&expected, time_ns * SOURCE_COUNT + i);
                time_ns += next_random(&random) % (2 + 3 * i);
            }
            merger_add(&merger, &sources[i].engine.source);
        }
        for (uint64_t round_ns = 0; round_ns < RECORDS_EACH;
             round_ns += 1 + next_random(&random) % 40)
            merger_run_round(&merger, round_ns);
        merger_finish(&merger);

        vector_sort_by_key(&expected);
        assert_int_equal(merged.count, expected.count);
        assert_memory_equal(merged.items, expected.items, expected.count * sizeof *expected.items);
        for (size_t i = 0; i < SOURCE_COUNT; i++) {
            assert_int_equal(sources[i].observed, (SOURCE_COUNT - 1) * RECORDS_EACH);
            vector_deinit(&sources[i].times);
        }
    }
}

TEST(a_record_that_missed_its_round_does_not_go_back_in_time)
{
    struct scripted late = scripted_source(0);
    struct scripted prompt = scripted_source(1);
    AUTO_VECTOR time_list merged = {0};
    CLEANUP(merger_deinit)
    struct merger merger = {.sink = {.deliver = note_key, .context = &merged}};

    merger_add(&merger, &late.engine.source);
    merger_add(&merger, &prompt.engine.source);
    vector_push(&prompt.times, 9);
    merger_run_round(&merger, 10);
    vector_push(&late.times, 5);
    merger_run_round(&merger, 20);
    assert_int_equal(merged.count, 2);
    assert_int_equal(merged.items[1], 9 * SOURCE_COUNT);
    vector_deinit(&late.times);
    vector_deinit(&prompt.times);
}

TEST(a_wake_up_that_comes_with_a_signal_is_not_dropped)
{
    struct scripted scripted = scripted_source(0);
    int ring = eventfd(1, 0);
    int signals = eventfd(1, 0);
    event_list no_events = {0};

    vector_push(&scripted.engine.source.descriptors, ring);
    struct session *session = session_create(&(struct session_options){
        .engine = &scripted.engine, .events = &no_events, .recorder.descriptor = -1});
    session_watch(session, signals);
    assert_int_equal(session_run(session, UINT64_MAX), signals);
    assert_int_equal(session_run(session, UINT64_MAX), signals);
    assert_int_equal(scripted.rounds, 1);
    session_destroy(session);
    engine_deinit(&scripted.engine);
    close(ring);
    close(signals);
}

RUN_TESTS(CASE(sources_merge_as_if_all_their_records_were_sorted),
          CASE(a_record_that_missed_its_round_does_not_go_back_in_time),
          CASE(a_wake_up_that_comes_with_a_signal_is_not_dropped))
