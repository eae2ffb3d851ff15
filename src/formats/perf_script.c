/* The text of `perf script`: each sample's thread, time, weight and event, then its frames,
 * innermost first. */
#include "base/text.h"
#include "formats/format.h"

#include <inttypes.h>

static bool export(const struct export_request *request, struct error *error)
{
    const struct selection *selection = request->selection;
    const struct profile *profile = selection->profile;
    CLEANUP(safe_strings_deinit) struct safe_strings strings = {.profile = profile};

    (void)error;
    vector_each (sample, &profile->samples) {
        const struct thread *thread = &profile->threads.items[sample->thread];
        uint32_t step =
            sample->metric == selection->metric ? selection_step(selection, sample) : DROPPED_STACK;
        uint64_t time = selection_time(selection, sample);
        if (step == DROPPED_STACK)
            continue;
        fprintf(request->stream, "%s %u/%u %" PRIu64 ".%06" PRIu64 ": %" PRIu64 " %s:\n",
                safe_string(&strings, thread->name), profile->processes.items[thread->process].pid,
                thread->tid, time / 1000000, time % 1000000, sample->weight,
                safe_string(&strings, profile->metrics.items[sample->metric].name));
        for (; step; step = selection->steps.items[step].parent) {
            const struct function *function = step_function(selection, step);
            const struct location *location =
                &profile->locations.items[selection->steps.items[step].location];
            fprintf(request->stream, "\t%16" PRIx64 " %s (%s)\n",
                    location->module ? location->address : 0, safe_string(&strings, function->name),
                    safe_string(&strings, profile->modules.items[function->module].path));
        }
        fputc('\n', request->stream);
    }
    return true;
}

const struct format perf_script_format = {.name = "perf-script",
                                          .description = "each sample, as perf script prints it",
                                          .export = export};
