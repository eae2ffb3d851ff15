#include "formats/format.h"

#include <strings.h>

extern const struct format csv_format;
extern const struct format folded_format;
extern const struct format hpcrun_flat_format;

const struct format *const formats[] = {&hpcrun_flat_format, &folded_format, &csv_format, NULL};

const struct format *format_named(const char *name)
{
    const struct format *const *format = formats;

    while (*format && strcasecmp((*format)->name, name) != 0)
        format++;
    return *format;
}

uint32_t import_begin(struct profile *profile, const char *format, const char *program)
{
    uint32_t name = profile_string(profile, program);

    vector_push(&profile->runs, {.engine = profile_string(profile, format), .command = name, .flags = RUN_FINISHED});
    uint32_t process = vector_push(&profile->processes, {.name = name});
    return vector_push(&profile->threads, {.process = process, .name = name});
}
