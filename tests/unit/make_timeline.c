/* make_timeline FILE [EVENT]: writes a profile from lines on the standard input, each
 *     PID TID THREAD-NAME BEGIN COUNT PERIOD OUTER;...;INNER
 * for COUNT samples of one stack, PERIOD microseconds each. They measure CPU time, or the event. */
#include "base/file.h"
#include "base/text.h"
#include "profile/writer.h"

#include <fcntl.h>
#include <sys/param.h>

struct timeline {
    struct profile profile;
    struct map processes; /* by pid */
    struct map threads;   /* by tid */
    struct map locations; /* by name */
    id_vector function_rows;
    uint32_t module;
};

static uint64_t next_number(char **line)
{
    return strtoull(strsep(line, " "), NULL, 10);
}

static uint32_t next_thread(struct timeline *timeline, char **line)
{
    struct profile *profile = &timeline->profile;
    uint32_t pid = next_number(line);
    uint32_t tid = next_number(line);
    uint32_t name = profile_string(profile, strsep(line, " "));
    uint32_t process = map_get_or_put(&timeline->processes, pid, profile->processes.count);
    uint32_t thread = map_get_or_put(&timeline->threads, tid, profile->threads.count);

    if (process == profile->processes.count)
        vector_push(&profile->processes, {.pid = pid, .name = name});
    if (thread == profile->threads.count)
        vector_push(&profile->threads, {.process = process, .tid = tid, .name = name});
    return thread;
}

static uint32_t location_of(struct timeline *timeline, const char *name)
{
    struct profile *profile = &timeline->profile;
    uint32_t location = map_get_or_put(&timeline->locations, profile_string(profile, name),
                                       profile->locations.count);
    struct source_function function = {.name = name, .file = "", .number = location};

    if (location < profile->locations.count)
        return location;
    vector_push(&profile->locations,
                {.module = timeline->module, .kind = LOCATION_RETURN, .address = location});
    profile_name_location(profile, location,
                          &(struct source_frame){.function = &function, .file = ""}, 1,
                          &timeline->function_rows);
    return location;
}

static void add_samples(struct timeline *timeline, char *line)
{
    struct profile *profile = &timeline->profile;
    struct sample sample = {.thread = next_thread(timeline, &line), .quality = QUALITY_COMPLETE};

    sample.time_us = next_number(&line);
    uint64_t count = next_number(&line);
    sample.weight = next_number(&line);
    for (const char *name; (name = strsep(&line, ";\n")) && *name;)
        sample.stack = profile_node(profile, sample.stack, location_of(timeline, name));
    while (count--) {
        sample.time_us += sample.weight;
        vector_append(&profile->samples, &sample, 1);
    }
    profile->runs.items[0].elapsed_us = MAX(profile->runs.items[0].elapsed_us, sample.time_us);
}

int main(int count, char **arguments)
{
    if (count < 2)
        return 2;
    AUTO_CLOSE int file = open(arguments[1], O_WRONLY | O_CREAT | O_TRUNC, 0600);
    AUTO_FREE char *line = NULL;
    struct timeline timeline = {0};
    struct profile *profile = &timeline.profile;
    struct error error;

    profile_init(profile);
    vector_push(&profile->runs, {.command = profile_string(profile, "app"), .flags = RUN_FINISHED});
    profile_metric(profile, count > 2 ? arguments[2] : CPU_TIME_METRIC,
                   count > 2 ? "count" : TIME_UNIT, 0);
    timeline.module =
        profile_add_module(profile, (struct module){.path = profile_string(profile, "/made/up/app"),
                                                    .names = NAMES_DEBUG_INFO});
    for (size_t room = 0; getline(&line, &room, stdin) > 0;)
        add_samples(&timeline, line);
    bool is_written = profile_write(file, profile, &error);
    profile_deinit(profile);
    map_deinit(&timeline.processes);
    map_deinit(&timeline.threads);
    map_deinit(&timeline.locations);
    vector_deinit(&timeline.function_rows);
    return !is_written;
}
