/* The Firefox Profiler's processed format, version 49, which later versions of the profiler upgrade
 * as they load it. Each thread has its own tables, and a table is an object of columns. */
#include "analysis/names.h"
#include "base/json.h"
#include "base/order.h"
#include "formats/format.h"
#include "formats/moments.h"

#include <inttypes.h>

#define META                                                                                       \
    "\"version\":24,\"preprocessedProfileVersion\":49,\"processType\":0,\"stackwalk\":1,"          \
    "\"symbolicated\":true,"                                                                       \
    "\"markerSchema\":[],\"usesOnlyOneStackType\":true,\"sourceCodeIsNotOnSearchfox\":true,"       \
    "\"categories\":["                                                                             \
    "{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]},"                       \
    "{\"name\":\"User\",\"color\":\"yellow\",\"subcategories\":[\"Other\"]},"                      \
    "{\"name\":\"Kernel\",\"color\":\"orange\",\"subcategories\":[\"Other\"]}]"

#define EMPTY_TABLES                                                                               \
    "\"markers\":{\"length\":0,\"category\":[],\"data\":[],\"endTime\":[],\"name\":[],\"phase\":[" \
    "],\"startTime\":[]},"                                                                         \
    "\"nativeSymbols\":{\"length\":0,\"address\":[],\"functionSize\":[],\"libIndex\":[],\"name\":" \
    "[]},"                                                                                         \
    "\"resourceTable\":{\"length\":0,\"lib\":[],\"name\":[],\"host\":[],\"type\":[]},"             \
    "\"pausedRanges\":[]"

/* Gives the rows of a profile's table numbers of their own, from 0, in order of first use. */
struct numbering {
    struct map numbers;
    VECTOR(uint64_t) rows;
};

static uint32_t number_of(struct numbering *numbering, uint64_t row)
{
    uint32_t number = map_get_or_put(&numbering->numbers, row, numbering->rows.count + 1) - 1;

    if (number == numbering->rows.count)
        vector_push(&numbering->rows, row);
    return number;
}

enum {
    STACKS,
    FRAMES,
    FUNCTIONS,
    STRINGS,
    NUMBERING_COUNT
};

struct thread_writer {
    FILE *stream;
    const struct selection *selection;
    /* A stack's row is its prefix plus one, and its frame. */
    struct numbering tables[NUMBERING_COUNT];
    struct map stack_of_step;
    id_vector pending;
};

static uint32_t stack_for(struct thread_writer *writer, uint32_t step)
{
    const struct step *steps = writer->selection->steps.items;
    uint32_t stack = 0;

    for (; step && !(stack = map_get(&writer->stack_of_step, step)); step = steps[step].parent)
        vector_push(&writer->pending, step);
    while (writer->pending.count) {
        step = writer->pending.items[--writer->pending.count];
        stack = number_of(&writer->tables[STACKS],
                          pair_key(stack, number_of(&writer->tables[FRAMES], steps[step].frame))) +
                1;
        map_put(&writer->stack_of_step, step, stack);
    }
    return stack - 1;
}

/* Writes a column of `count` values, each from the format's arguments, in which `i` is its index.
 */
#define PUT_COLUMN(stream, name, count, ...)                                                       \
    do {                                                                                           \
        fputs(",\"" name "\":[", stream);                                                          \
        for (size_t i = 0; i < (count); i++) {                                                     \
            fputs(i ? "," : "", stream);                                                           \
            fprintf(stream, __VA_ARGS__);                                                          \
        }                                                                                          \
        fputc(']', stream);                                                                        \
    } while (0)

static int category_of(const struct profile *profile, uint64_t frame)
{
    uint32_t module = profile->functions.items[profile->frames.items[frame].function].module;

    return !module ? 0 : profile->modules.items[module].kind == MODULE_KERNEL ? 2 : 1;
}

static void put_stacks_and_frames(struct thread_writer *writer)
{
    const struct profile *profile = writer->selection->profile;
    const uint64_t *stacks = writer->tables[STACKS].rows.items;
    const uint64_t *frames = writer->tables[FRAMES].rows.items;
    size_t count = writer->tables[STACKS].rows.count;
    FILE *stream = writer->stream;

    fprintf(stream, "},\"stackTable\":{\"length\":%zu", count);
    PUT_COLUMN(stream, "prefix", count, stacks[i] >> 32 ? "%" PRIu64 : "null",
               (stacks[i] >> 32) - 1);
    PUT_COLUMN(stream, "frame", count, "%u", (uint32_t)stacks[i]);
    PUT_COLUMN(stream, "category", count, "%d", category_of(profile, frames[(uint32_t)stacks[i]]));
    PUT_COLUMN(stream, "subcategory", count, "0");
    count = writer->tables[FRAMES].rows.count;
    fprintf(stream, "},\"frameTable\":{\"length\":%zu", count);
    PUT_COLUMN(stream, "func", count, "%u",
               number_of(&writer->tables[FUNCTIONS], profile->frames.items[frames[i]].function));
    PUT_COLUMN(stream, "line", count, profile->frames.items[frames[i]].line ? "%u" : "null",
               profile->frames.items[frames[i]].line);
    PUT_COLUMN(stream, "category", count, "%d", category_of(profile, frames[i]));
    PUT_COLUMN(stream, "inlineDepth", count, "%d",
               profile->frames.items[frames[i]].inlined_into != 0);
    PUT_COLUMN(stream, "subcategory", count, "0");
    PUT_COLUMN(stream, "address", count, "-1");
    PUT_COLUMN(stream, "nativeSymbol", count, "null");
    PUT_COLUMN(stream, "innerWindowID", count, "0");
    PUT_COLUMN(stream, "implementation", count, "null");
    PUT_COLUMN(stream, "column", count, "null");
}

static void put_functions_and_strings(struct thread_writer *writer)
{
    const struct profile *profile = writer->selection->profile;
    const struct function *all = profile->functions.items;
    const uint64_t *functions = writer->tables[FUNCTIONS].rows.items;
    size_t count = writer->tables[FUNCTIONS].rows.count;
    struct numbering *strings = &writer->tables[STRINGS];
    FILE *stream = writer->stream;

    fprintf(stream, "},\"funcTable\":{\"length\":%zu", count);
    PUT_COLUMN(stream, "name", count, "%u", number_of(strings, all[functions[i]].name));
    PUT_COLUMN(stream, "fileName", count, all[functions[i]].file ? "%u" : "null",
               number_of(strings, all[functions[i]].file));
    PUT_COLUMN(stream, "lineNumber", count, all[functions[i]].line ? "%u" : "null",
               all[functions[i]].line);
    PUT_COLUMN(stream, "columnNumber", count, "null");
    PUT_COLUMN(stream, "isJS", count, "false");
    PUT_COLUMN(stream, "relevantForJS", count, "false");
    PUT_COLUMN(stream, "resource", count, "-1");
    fputs("},\"stringArray\":[", stream);
    vector_each (string, &strings->rows) {
        fputs(string == strings->rows.items ? "" : ",", stream);
        json_put_text(stream, profile_text(profile, *string));
    }
    fputs("]}", stream);
}

static const char *weight_type(const struct metric *metric)
{
    if (metric->unit_kind == UNIT_TIME)
        return "tracing-ms";
    return metric->unit_kind == UNIT_BYTES ? "bytes" : "samples";
}

/* A thread that was renamed goes by its last name. */
static void put_thread(FILE *stream, const struct selection *selection,
                       const struct moment *moments, size_t count)
{
    const struct profile *profile = selection->profile;
    const struct thread *thread = &profile->threads.items[moments[count - 1].thread];
    uint32_t pid = profile->processes.items[thread->process].pid;
    bool is_time = metric_is_time(profile, selection->metric);
    struct thread_writer writer = {.stream = stream, .selection = selection};

    fputs("{\"name\":", stream);
    json_put_text(stream, profile_text(profile, thread->name));
    fputs(",\"processName\":", stream);
    json_put_text(stream, process_label(profile, thread->process));
    fprintf(stream,
            ",\"pid\":\"%u.%u\",\"tid\":\"%u.%u\",\"isMainThread\":%s,\"processType\":\"default\","
            "\"processStartupTime\":0,"
            "\"processShutdownTime\":null,\"registerTime\":0,\"unregisterTime\":null," EMPTY_TABLES
            ",\"samples\":{\"length\":%zu,\"weightType\":\"%s\"",
            pid, thread->process, thread->tid, (uint32_t)moments->key,
            thread->tid == pid ? "true" : "false", count,
            weight_type(&profile->metrics.items[selection->metric]));
    PUT_COLUMN(stream, "stack", count, "%u", stack_for(&writer, moments[i].step));
    PUT_COLUMN(stream, "time", count, "%.3f", (double)moments[i].time_us / 1e3);
    PUT_COLUMN(stream, "weight", count, is_time ? "%.3f" : "%.0f",
               (double)moments[i].weight / (is_time ? 1e3 : 1));
    put_stacks_and_frames(&writer);
    put_functions_and_strings(&writer);
    for (int table = 0; table < NUMBERING_COUNT; table++) {
        map_deinit(&writer.tables[table].numbers);
        vector_deinit(&writer.tables[table].rows);
    }
    map_deinit(&writer.stack_of_step);
    vector_deinit(&writer.pending);
}

static bool export(const struct export_request *request, struct error *error)
{
    const struct selection *selection = request->selection;
    const struct profile *profile = selection->profile;
    uint64_t period = metric_is_time(profile, selection->metric)
                          ? profile->metrics.items[selection->metric].period
                          : 0;
    AUTO_VECTOR moment_list order = list_moments(selection);
    AUTO_FREE uint32_t *first_rows = find_first_rows(profile, false);

    (void)error;
    vector_each (moment, &order)
        moment->key = first_rows[moment->thread];
    vector_sort_by_key(&order);

    fprintf(request->stream,
            "{\"meta\":{" META ",\"interval\":%.3f,\"startTime\":%.3f,\"product\":",
            period ? (double)period / 1e3 : 1, (double)profile->runs.items[0].started_us / 1e3);
    json_put_text(request->stream, profile_text(profile, profile->runs.items[0].command));
    fputs("},\"libs\":[],\"pages\":[],\"counters\":[],\"threads\":[", request->stream);
    for (size_t first = 0, end; first < order.count; first = end) {
        end = vector_count_up_to(&order, order.items[first].key);
        fputs(first ? ",\n" : "\n", request->stream);
        put_thread(request->stream, selection, order.items + first, end - first);
    }
    fputs("]}\n", request->stream);
    return true;
}

const struct format firefox_format = {
    .name = "firefox", .description = "for the Firefox Profiler", .export = export};
