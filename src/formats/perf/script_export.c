#include "base/file.h"
#include "formats/moments.h"
#include "formats/perf/script.h"

#include <inttypes.h>

static char *frame_line(const struct selection *selection, uint32_t step,
                        struct safe_strings *strings)
{
    const struct profile *profile = selection->profile;
    const struct function *function = step_function(selection, step);
    const struct location *location =
        &profile->locations.items[selection->steps.items[step].location];

    return format_text("\t%16" PRIx64 " %s (%s)\n", location->module ? location->address : 0,
                       safe_string(strings, function->name),
                       safe_string(strings, profile->modules.items[function->module].path));
}

bool export_perf_script(const struct export_request *request, struct error *error)
{
    const struct selection *selection = request->selection;
    const struct profile *profile = selection->profile;
    CLEANUP(safe_strings_deinit) struct safe_strings strings = {.profile = profile};
    CLEANUP(name_list_deinit) name_list lines = {0};
    CLEANUP(map_deinit) struct map line_of_place = {0};
    AUTO_VECTOR moment_list moments = list_moments(selection);

    (void)error;
    vector_each (moment, &moments) {
        const struct thread *thread = &profile->threads.items[moment->thread];
        fprintf(request->stream, "%s %u/%u %" PRIu64 ".%06" PRIu64 ": %" PRIu64 " %s:\n",
                safe_string(&strings, thread->name), profile->processes.items[thread->process].pid,
                thread->tid, moment->time_us / 1000000, moment->time_us % 1000000, moment->weight,
                safe_string(&strings, profile->metrics.items[selection->metric].name));
        for (uint32_t step = moment->step; step; step = selection->steps.items[step].parent) {
            const struct step *place = &selection->steps.items[step];
            size_t line = map_get_or_put(&line_of_place, pair_key(place->frame, place->location),
                                         lines.count + 1) -
                          1;
            if (line == lines.count)
                vector_push(&lines, frame_line(selection, step, &strings));
            fputs(lines.items[line], request->stream);
        }
        fputc('\n', request->stream);
    }
    return true;
}
