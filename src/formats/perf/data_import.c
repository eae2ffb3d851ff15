/* Puts a perf.data file through the same recorder as a live run. */
#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/perf/kernel_frames.h"
#include "formats/perf/metrics.h"
#include "profile/merge.h"
#include "record/recorder.h"

#include <errno.h>
#include <sys/mman.h>

#define NO_EVENT UINT32_MAX
/* A tick frees the tasks that have ended. It is rare, since it visits all the others, and since a
 * task is sampled for a moment after its exit. */
#define EXITS_PER_TICK 16384

struct import {
    VECTOR(struct recorded_event) events;
    id_vector event_of_layout; /* perf adds events that take no samples */
    VECTOR(struct bytes) mapped_files;
    struct recorder *recorder;
    struct sink to_recorder;
    struct kernel_frames kernel;
    uint64_t start_ns;    /* on perf's clock */
    uint64_t end_ns;      /* from the start */
    uint64_t cpu_time_ns; /* of the samples so far */
    size_t exits;
};

static void import_deinit(struct import *import)
{
    kernel_frames_deinit(&import->kernel);
    recorder_destroy(import->recorder);
    vector_each (file, &import->mapped_files)
        munmap((void *)file->data, file->size);
    vector_deinit(&import->mapped_files);
    vector_deinit(&import->events);
    vector_deinit(&import->event_of_layout);
}

static void take(void *context, const struct record *original)
{
    struct import *import = context;
    struct record record = *original;
    struct sample_record sample;

    /* What perf made up about the running processes has the time zero. */
    if (!import->start_ns && record.time_ns) {
        import->start_ns = record.time_ns;
        recorder_set_clock_start(import->recorder, import->start_ns);
    }
    record.time_ns = saturating_sub(record.time_ns, import->start_ns);
    import->end_ns = MAX(import->end_ns, record.time_ns);
    if (record.kind == RECORD_SAMPLE) {
        sample = *record.sample;
        sample.event = import->event_of_layout.items[sample.event];
        if (sample.event == NO_EVENT)
            return;
        sample.weight = MIN(sample.weight, HEAVIEST_SAMPLE);
        if (import->events.items[sample.event].kind == METRIC_OF_CPU_TIME)
            sample.weight = next_period_us(&import->cpu_time_ns, sample.weight) * MICROSECOND;
        record.sample = &sample;
    }
    if (record.kind == RECORD_EXIT && ++import->exits % EXITS_PER_TICK == 0)
        recorder_tick(import->recorder, import->end_ns);
    deliver(&import->to_recorder, &record);
}

static void take_kernel_code(void *context, const struct kernel_code *code)
{
    kernel_frames_add_code(&((struct import *)context)->kernel, code);
}

static void append_kernel_frames(void *context, const struct call_chain *chain, id_vector *stack)
{
    kernel_frames_append(context, chain, stack);
}

static bool is_software(const struct perf_event_attr *attribute, uint64_t config)
{
    return attribute->type == PERF_TYPE_SOFTWARE && attribute->config == config;
}

/* Zero if it varies. */
static uint64_t period_of(const struct perf_event_attr *attribute, bool is_cpu_time)
{
    if (attribute->sample_type & PERF_SAMPLE_READ)
        return 0;
    if (!attribute->freq)
        return is_cpu_time ? attribute->sample_period / MICROSECOND : attribute->sample_period;
    return is_cpu_time && attribute->sample_freq ? SECOND / attribute->sample_freq / MICROSECOND
                                                 : 0;
}

/* Of several clocks, only the first stands for CPU time. */
static void list_events(struct import *import, const struct perf_data *data)
{
    bool has_cpu_time = false;

    vector_each (layout, &data->decoder.layouts) {
        const struct perf_event_attr *attribute = &layout->attribute;
        bool is_cpu_time = !has_cpu_time && (is_software(attribute, PERF_COUNT_SW_CPU_CLOCK) ||
                                             is_software(attribute, PERF_COUNT_SW_TASK_CLOCK));
        uint32_t event = NO_EVENT;
        has_cpu_time |= is_cpu_time;
        if (!is_software(attribute, PERF_COUNT_SW_DUMMY))
            event = vector_push(&import->events,
                                {.metric = data->event_names.items[layout->event],
                                 .kind = is_cpu_time ? METRIC_OF_CPU_TIME : METRIC_OF_EVENT,
                                 .period = period_of(attribute, is_cpu_time)});
        vector_push(&import->event_of_layout, event);
    }
}

static bool map_part(struct import *import, const char *path, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int descriptor = open_regular(path, &status);

    if (descriptor >= 0 && !status.st_size)
        return true;
    void *bytes = descriptor < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return fail(error, "is from perf record --threads, and its part %s cannot be read: %s",
                    path, strerror(errno));
    vector_push(&import->mapped_files, {.data = bytes, .size = (size_t)status.st_size});
    return true;
}

/* They are data.0, data.1 and so on. A gap among the numbers is an error. */
static bool add_parts_of_threads(struct import *import, struct perf_data *data, const char *path,
                                 struct error *error)
{
    AUTO_FREE char *folder = folder_of(path);
    CLEANUP(name_list_deinit) name_list names = list_folder(folder);
    const char *prefix = PERF_FILE_IN_FOLDER ".";
    uint64_t number;
    size_t count = 0;

    vector_each (name, &names)
        count += starts_with(*name, prefix) && parse_integer(*name + strlen(prefix), &number);
    for (size_t i = 0; i < MAX(count, 1); i++) {
        AUTO_FREE char *part = format_text("%s/%s%zu", folder, prefix, i);
        if (!map_part(import, part, error))
            return false;
    }
    vector_append(&data->parts, import->mapped_files.items, import->mapped_files.count);
    return true;
}

static void start_recorder(struct import *import, const struct perf_data *data,
                           const struct foreign_file *file)
{
    struct recorder_options options = {
        .descriptor = -1,
        .events = import->events.items,
        .event_count = import->events.count,
        .with_arguments = true,
        .sysroot = file->sysroot,
        .kernel_locator = {.append = append_kernel_frames, .context = &import->kernel},
        .provenance = {.ended_ns = file->modified_ns,
                       .is_of_this_kernel = is_of_running_release(data)}};

    import->recorder = recorder_create(&options);
    import->to_recorder = recorder_sink(import->recorder);
    import->kernel =
        (struct kernel_frames){.profile = recorder_profile(import->recorder), .kernel = {
                                   .file = file,
                                   .data = data
                               }};
}

static void describe_run(struct profile *profile, const struct perf_data *data, const char *path)
{
    struct run *run = profile_edit_run(profile, 0);

    run->engine = profile_string(profile, "perf.data");
    run->command =
        profile_string(profile, data->command.count ? data->command.items : base_name(path));
    run->host = profile_string(profile, data->host);
    run->system = profile_string(profile, data->release);
    run->processor = profile_string(profile, data->processor);
    run->cpu = perf_data_cpu(data);
    if (data->is_unfinished)
        run->flags &= ~RUN_FINISHED;
}

static bool play(struct import *import, struct perf_data *data, const char *path,
                 struct error *error)
{
    struct perf_playback playback = {.sink = {.deliver = take, .context = import},
                                     .take_kernel_code = take_kernel_code};

    if (!perf_data_play(data, &playback, error))
        return false;
    if (import->kernel.has_failed)
        return fail(error, "has kernel frames that %s", import->kernel.error.message);
    if (playback.has_unusable_stacks)
        say("%s has stacks that only %s can unwind, so callers are missing; convert it there with "
            "sonde merge",
            path, data->architecture);
    if (kernel_frames_lack_names(&import->kernel))
        say("%s: the kernel's functions are all [kernel]; --kallsyms or --vmlinux names them",
            path);
    return recorder_finish(import->recorder, import->end_ns, 0, -1, error);
}

static bool import_perf_data(struct profile *profile, const struct foreign_file *file,
                             struct error *error)
{
    CLEANUP(perf_data_deinit) struct perf_data data;
    CLEANUP(import_deinit) struct import import = {0};

    if (!perf_data_init(&data, file->contents, error) ||
        (data.is_in_folder && !add_parts_of_threads(&import, &data, file->path, error)))
        return false;
    list_events(&import, &data);
    if (!import.events.count)
        return fail(error, "is perf.data with no event that takes samples");
    start_recorder(&import, &data, file);
    if (!play(&import, &data, file->path, error))
        return false;

    struct profile *recorded = recorder_profile(import.recorder);
    describe_run(recorded, &data, file->path);
    put_sampled_metric_first(recorded);
    profile_merge(profile, recorded);
    return true;
}

const struct format perf_data_format = {.name = "perf.data",
                                        .file_in_folder = PERF_FILE_IN_FOLDER,
                                        .recognize = is_perf_data,
                                        .import = import_perf_data};
