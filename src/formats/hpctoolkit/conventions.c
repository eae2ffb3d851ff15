#include "formats/hpctoolkit/conventions.h"

#include "base/text.h"
#include "formats/hpctoolkit/layout.h"

const struct db_file_type db_file_types[DB_FILE_KIND_COUNT] = {
    [META_DB] = {.name = "meta.db",
                 .tag = "meta",
                 .footer = "_meta.db",
                 .section_count = META_SECTION_COUNT},
    [PROFILE_DB] = {.name = "profile.db",
                    .tag = "prof",
                    .footer = "_prof.db",
                    .section_count = PROFILE_SECTION_COUNT},
    [CCT_DB] = {.name = "cct.db", .tag = "ctxt", .footer = "__ctx.db", .section_count = 1},
    [TRACE_DB] = {.name = "trace.db", .tag = "trce", .footer = "trace.db", .section_count = 1},
};

const char *const id_kind_names[ID_KIND_COUNT] = {
    [ID_SUMMARY] = "SUMMARY",
    [ID_NODE] = "NODE",
    [ID_RANK] = "RANK",
    [ID_THREAD] = "THREAD",
    [ID_GPU_DEVICE] = "GPUDEVICE",
    [ID_GPU_CONTEXT] = "GPUCONTEXT",
    [ID_GPU_STREAM] = "GPUSTREAM",
    [ID_CORE] = "CORE",

};

static const struct {
    const char *sonde;
    const char *db;
} clocks[] =
    {
        {.sonde = CPU_TIME_METRIC, .db = "CPUTIME (sec)"},
        {.sonde = WALL_TIME_METRIC, .db = "REALTIME (sec)"},
},
  units[] = {
      {.sonde = TIME_UNIT, .db = " (sec)"},
      {.sonde = BYTES_UNIT, .db = " (B)"},
      {.sonde = EVENT_UNIT, .db = ""},
};

char *db_metric_name(const struct profile *profile, uint32_t metric)
{
    const char *unit = profile_text(profile, profile->metrics.items[metric].unit);
    const char *name = profile_text(profile, profile->metrics.items[metric].name);

    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        if (metric_is_time(profile, metric) && strcmp(name, clocks[i].sonde) == 0)
            return copy_text(clocks[i].db);
    }
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(unit, units[i].sonde) == 0)
            return format_text("%s%s", name, units[i].db);
    }
    return *unit && strcmp(unit, name) != 0 ? format_text("%s (%s)", name, unit) : copy_text(name);
}

char *sonde_metric_name(const char *db_name, const char **unit)
{
    size_t match = 0;

    while (!ends_with(db_name, units[match].db))
        match++;
    *unit = units[match].sonde;
    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        if (strcmp(db_name, clocks[i].db) == 0)
            return copy_text(clocks[i].sonde);
    }
    return format_text("%.*s", (int)(strlen(db_name) - strlen(units[match].db)), db_name);
}

char *db_text(const char *text)
{
    char_vector plain = {0};

    text_append(&plain, "");
    while (*text) {
        size_t length = 0;
        while (text[length] >= ' ' && text[length] <= '~')
            length++;
        text_append_bytes(&plain, text, length);
        text += length;
        if (*text)
            text_format(&plain, "\\x%02x", (uint8_t)*text++);
    }
    return plain.items;
}
