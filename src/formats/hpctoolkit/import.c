/* Reads a database's files, in order, into a profile. */
#include "base/file.h"
#include "formats/hpctoolkit/hpctoolkit.h"
#include "formats/hpctoolkit/reader.h"
#include "profile/meaning.h"

#include <errno.h>
#include <sys/param.h>

/* With more of its cost missing from the trace than one part in this many, a metric is untimed. */
#define UNTRACED_PARTS 20

static void reader_deinit(struct db_reader *reader)
{
    vector_deinit(&reader->metrics);
    vector_deinit(&reader->metric_of_id);
    vector_deinit(&reader->places);
    map_deinit(&reader->place_of_id);
    map_deinit(&reader->location_of);
    map_deinit(&reader->trace_of_profile);
}

static void threads_deinit(db_thread_list *threads)
{
    vector_each (thread, threads)
        vector_deinit(&thread->costs);
    vector_deinit(threads);
}

static bool check_files(const struct db_reader *reader, struct error *error)
{
    const struct db_file *files[] = {&reader->values, &reader->trace};

    if (reader->meta.fault)
        return fail(error, "%s", reader->meta.fault);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (files[i]->fault)
            return fail(error, "comes with a %s that %s", db_file_types[files[i]->kind].name,
                        files[i]->fault);
    }
    return true;
}

/* How far the trace accounts for the profile's first metric. */
struct coverage {
    uint64_t events;
    uint64_t weight;
    uint64_t untraced_weight;
};

static void add_thread_samples(struct db_reader *reader, struct db_thread *thread,
                               const uint32_t *metric_rows, struct coverage *coverage)
{
    struct profile *profile = reader->profile;
    struct run *run = profile_edit_run(profile, thread->run);
    uint64_t events = find_events(reader, thread);
    AUTO_VECTOR cost_list traced = {0};

    run->elapsed_us = MAX(run->elapsed_us, profile->threads.items[thread->row].end_us);
    coverage->events += events;
    vector_each (cost, &thread->costs) {
        struct sample sample = {
            .weight = cost->weight, .thread = thread->row, .metric = metric_rows[cost->metric]};
        bool is_traceable = !sample.metric && sample.thread;
        coverage->weight += is_traceable ? cost->weight : 0;
        coverage->untraced_weight += is_traceable && !events ? cost->weight : 0;
        if (is_traceable && events && !profile->may_sum) {
            vector_push(&traced, *cost);
            continue;
        }
        sample.time_us = sample.metric ? 0 : run->elapsed_us;
        sample.quality = is_traceable && !events ? QUALITY_IMPORTED : QUALITY_NOT_A_SAMPLE;
        sample.stack = stack_of_place(reader, cost->place);
        vector_push(&profile->samples, sample);
    }
    if (profile->may_sum)
        profile->summed[QUALITY_IMPORTED] += events;
    else
        coverage->untraced_weight += add_traced_samples(reader, thread, &traced);
    vector_deinit(&thread->costs);
}

static void add_samples(struct db_reader *reader, const db_thread_list *threads)
{
    struct profile *profile = reader->profile;
    AUTO_FREE uint32_t *metric_rows = adopt_metrics(reader);
    struct coverage coverage = {0};

    profile->may_sum &= !profile_has_openmp(profile);
    vector_each (thread, threads)
        add_thread_samples(reader, thread, metric_rows, &coverage);
    if (!coverage.events || coverage.untraced_weight > coverage.weight / UNTRACED_PARTS)
        return;

    struct metric *metric = profile_edit_metric(profile, 0);
    metric->combining = COMBINING_UNSTATED;
    complete_metric(profile, metric);
    /* A comparison judges the noise by it. */
    metric->period = coverage.weight / coverage.events;
}

bool import_database_from(struct profile *profile, const struct foreign_file *meta,
                          struct bytes values, struct bytes trace, struct error *error)
{
    AUTO_FREE char *folder = folder_of(meta->path);
    AUTO_FREE char *real_folder = realpath(folder, NULL);
    CLEANUP(threads_deinit) db_thread_list threads = {0};
    CLEANUP(reader_deinit)
    struct db_reader reader = {.profile = profile,
                               .folder = real_folder ? real_folder : folder,
                               .written_ns = meta->modified_ns};

    db_file_init(&reader.meta, META_DB, meta->contents);
    db_file_init(&reader.values, PROFILE_DB, values);
    if (trace.size && db_file_init(&reader.trace, TRACE_DB, trace))
        open_trace(&reader);
    /* A binary that is newer than the run is another, whenever the database was written or copied.
     */
    if (reader.origin_ns)
        reader.written_ns = MIN(reader.written_ns, reader.origin_ns);
    reader.is_own_export = is_from_sonde(&reader.meta);
    read_metrics(&reader);
    read_contexts(&reader);
    read_threads(&reader, &threads);
    vector_each (thread, &threads)
        read_costs(&reader, thread);
    if (!check_files(&reader, error))
        return false;
    add_samples(&reader, &threads);
    return check_files(&reader, error);
}

bool import_database(struct profile *profile, const struct foreign_file *file, struct error *error)
{
    AUTO_FREE char *folder = folder_of(file->path);
    CLEANUP(unmap_db_file) struct bytes values = {0};
    CLEANUP(unmap_db_file) struct bytes trace = {0};

    if (!map_db_file(&values, folder, PROFILE_DB))
        return fail(error, "needs the profile.db beside it: %s", strerror(errno));
    if (!map_db_file(&trace, folder, TRACE_DB) && errno != ENOENT)
        return fail(error, "comes with a trace.db that cannot be read: %s", strerror(errno));
    return import_database_from(profile, file, values, trace, error);
}
