#include "formats/format.h"

#include "base/text.h"

/* Files are recognized in this order, and folded text has the loosest test. */
#define EACH_FORMAT(X)                                                                             \
    X(sonde_format)                                                                                \
    X(perf_data_format)                                                                            \
    X(hpcrun_flat_format)                                                                          \
    X(hpctoolkit_format)                                                                           \
    X(pprof_format)                                                                                \
    X(perf_script_format)                                                                          \
    X(folded_format)                                                                               \
    X(firefox_format)                                                                              \
    X(callgrind_format)                                                                            \
    X(svg_format)                                                                                  \
    X(csv_format)                                                                                  \
    X(gmon_format)                                                                                 \
    X(pmcstat_callgraph_format)                                                                    \
    X(pmcstat_annotate_format)                                                                     \
    X(pmcstat_annotate_cg_format)

#define DECLARATION(name) extern const struct format name;
#define ADDRESS(name) &(name),

EACH_FORMAT(DECLARATION)

const struct format *const formats[] = {EACH_FORMAT(ADDRESS) NULL};

const struct format *format_of(struct bytes contents)
{
    const struct format *const *format = formats;

    while (*format && !((*format)->recognize && (*format)->recognize(contents)))
        format++;
    return *format;
}

const char *unusual_unit(const struct profile *profile, const struct metric *metric)
{
    return metric->unit_kind == UNIT_TIME || metric->unit_kind == UNIT_COUNT || !metric->unit
               ? NULL
               : profile_text(profile, metric->unit);
}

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
