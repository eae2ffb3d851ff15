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

static void add_samples(struct db_reader *reader, const db_thread_list *threads)
{
    struct profile *profile = reader->profile;
    AUTO_FREE uint32_t *metric_rows = adopt_metrics(reader);
    AUTO_VECTOR cost_list traced = {0};
    uint64_t total = 0;
    uint64_t untraced = 0;

    vector_each (thread, threads) {
        struct run *run = profile_edit_run(profile, thread->run);
        traced.count = 0;
        vector_each (cost, &thread->costs) {
            struct sample sample = {
                .weight = cost->weight, .thread = thread->row, .metric = metric_rows[cost->metric]};
            if (sample.metric || !sample.thread) {
                sample.time_us = sample.metric ? 0 : run->elapsed_us;
                sample.stack = stack_of_place(reader, cost->place);
                vector_push(&profile->samples, sample);
            } else {
                vector_push(&traced, *cost);
                total += cost->weight;
            }
        }
        if (thread->row)
            untraced += add_traced_samples(reader, thread, &traced);
        run->elapsed_us = MAX(run->elapsed_us, profile->threads.items[thread->row].end_us);
    }
    if (reader->traces.count && untraced <= total / UNTRACED_PARTS) {
        struct metric *metric = profile_edit_metric(profile, 0);
        metric->combining = COMBINING_UNSTATED;
        complete_metric(profile, metric);
    }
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
