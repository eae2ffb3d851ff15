#include "formats/format.h"

#include "base/text.h"

extern const struct format callgrind_format;
extern const struct format csv_format;
extern const struct format firefox_format;
extern const struct format folded_format;
extern const struct format gmon_format;
extern const struct format hpcrun_flat_format;
extern const struct format perf_script_format;
extern const struct format pmcstat_annotate_format;
extern const struct format pmcstat_annotate_cg_format;
extern const struct format pmcstat_callgraph_format;
extern const struct format pprof_format;
extern const struct format svg_format;

/* Files are recognized in this order, and folded text has the loosest test. */
const struct format *const formats[] = {
    &hpcrun_flat_format,
    &pprof_format,
    &folded_format,
    &firefox_format,
    &callgrind_format,
    &perf_script_format,
    &svg_format,
    &csv_format,
    &gmon_format,
    &pmcstat_callgraph_format,
    &pmcstat_annotate_format,
    &pmcstat_annotate_cg_format,
    NULL,
};

uint32_t import_begin(struct profile *profile, const char *format, const char *program)
{
    uint32_t name = profile_string(profile, program);

    vector_push(
        &profile->runs,
        {.engine = profile_string(profile, format), .command = name, .flags = RUN_FINISHED});
    uint32_t process = vector_push(&profile->processes, {.name = name});
    return vector_push(&profile->threads, {.process = process, .name = name});
}

const char *safe_string(struct safe_strings *strings, uint32_t string)
{
    char **text = vector_slot(&strings->texts, string);

    if (!*text)
        *text = printable(profile_text(strings->profile, string));
    return *text;
}

void safe_strings_deinit(struct safe_strings *strings)
{
    vector_each (text, &strings->texts)
        free(*text);
    vector_deinit(&strings->texts);
}
