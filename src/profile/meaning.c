#include "profile/meaning.h"

#include "base/text.h"

#include <fnmatch.h>

static const struct {
    const char *text;
    enum unit_kind kind;
} units[] = {
    {.text = TIME_UNIT, .kind = UNIT_TIME},
    {.text = BYTES_UNIT, .kind = UNIT_BYTES},
    {.text = EVENT_UNIT, .kind = UNIT_COUNT},
};

/* Any other metric is a sum. */
static const struct {
    const char *name;
    enum combining combining;
} known_metrics[] = {
    {.name = WALL_TIME_METRIC, .combining = COMBINING_SPAN},
    {.name = PEAK_METRIC, .combining = COMBINING_LEVEL},
    {.name = UNFREED_METRIC, .combining = COMBINING_LEVEL},
    {.name = "inuse_objects", .combining = COMBINING_LEVEL},
    {.name = "peak_space", .combining = COMBINING_LEVEL},
    {.name = "inuse_space", .combining = COMBINING_LEVEL},
};

static const struct {
    const char *pattern;
    enum module_role role;
} known_libraries[] = {
    {.pattern = "libc.*", .role = ROLE_LIBC},
    {.pattern = "libc-[0-9]*", .role = ROLE_LIBC},
    {.pattern = "libpthread[.-]*", .role = ROLE_LIBC},
    {.pattern = "ld-musl*", .role = ROLE_LIBC},
    {.pattern = "libstdc++*", .role = ROLE_CXX_LIBRARY},
    {.pattern = "libc++.so*", .role = ROLE_CXX_LIBRARY},
    {.pattern = "libmpi*", .role = ROLE_MPI},
    {.pattern = "libgomp*", .role = ROLE_OPENMP},
    {.pattern = "libomp[.-]*", .role = ROLE_OPENMP},
    {.pattern = "libiomp*", .role = ROLE_OPENMP},
    {.pattern = "libsonde.so*", .role = ROLE_SONDE},
    {.pattern = "libpython3*.so*", .role = ROLE_INTERPRETER},
    {.pattern = "python?(3*([0-9.a-z]))", .role = ROLE_INTERPRETER},
};

static const struct {
    const char *name;
    bool is_off_cpu;
} markers[MARKER_COUNT] = {
    [MARKER_TRUNCATED] = {.name = "[truncated]"},
    [MARKER_FRAMES_OMITTED] = {.name = "[frames omitted]"},
    [MARKER_KERNEL] = {.name = "[kernel]"},
    [MARKER_LOST] = {.name = "[lost]"},
    [MARKER_UNSAMPLED] = {.name = "[unsampled]"},
    [MARKER_UNKNOWN] = {.name = "[unknown]"},
    [MARKER_OFF_CPU_LOCK] = {.name = "[off-cpu: lock]", .is_off_cpu = true},
    [MARKER_OFF_CPU_IO] = {.name = "[off-cpu: io]", .is_off_cpu = true},
    [MARKER_OFF_CPU_SLEEP] = {.name = "[off-cpu: sleep]", .is_off_cpu = true},
    [MARKER_OFF_CPU_JOIN] = {.name = "[off-cpu: join]", .is_off_cpu = true},
    [MARKER_OFF_CPU_RUNNABLE] = {.name = "[off-cpu: runnable]", .is_off_cpu = true},
    [MARKER_OFF_CPU_OTHER] = {.name = "[off-cpu: other]", .is_off_cpu = true},
    [MARKER_UNSEEN_IO] = {.name = "[unseen I/O]"},
    [MARKER_SONDE] = {.name = "[sonde]"},
    [MARKER_OPENMP_TEAM] = {.name = "[openmp: workers inferred]"},
    [MARKER_OPENMP_NO_CALLER] = {.name = "[openmp: unknown caller]"},
    [MARKER_OPENMP_IDLE] = {.name = "[openmp: idle]"},
    [MARKER_OFF_CPU_GIL] = {.name = "[off-cpu: gil]", .is_off_cpu = true},
    [MARKER_OPENMP_BARRIER] = {.name = "[openmp: barrier]"},
    [MARKER_OPENMP_LOCK] = {.name = "[openmp: lock]"},
};

const char *marker_name(enum marker marker)
{
    return markers[marker < MARKER_COUNT ? marker : MARKER_UNKNOWN].name;
}

enum module_role module_role_of(enum module_kind kind, const char *path)
{
    const char *name = base_name(path);

    if (kind == MODULE_KERNEL || kind == MODULE_VDSO)
        return ROLE_KERNEL;
    if (kind != MODULE_FILE && kind != MODULE_SCRIPT)
        return ROLE_APPLICATION;
    for (size_t i = 0; i < COUNT_OF(known_libraries) && kind == MODULE_FILE; i++) {
        if (fnmatch(known_libraries[i].pattern, name, FNM_EXTMATCH) == 0)
            return known_libraries[i].role;
    }
    if (fnmatch("*/lib?(64)/python3*/*", path, FNM_EXTMATCH) == 0 || starts_with(path, "<frozen "))
        return ROLE_SCRIPT_LIBRARY;
    bool is_systems = starts_with(path, "/usr/lib") || starts_with(path, "/lib");
    return is_systems && strstr(name, ".so") ? ROLE_SYSTEM_LIBRARY : ROLE_APPLICATION;
}

void complete_metric(const struct profile *profile, struct metric *metric)
{
    metric->unit_kind = UNIT_OTHER;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(profile_text(profile, metric->unit), units[i].text) == 0)
            metric->unit_kind = units[i].kind;
    }
    if (metric->combining != COMBINING_UNSTATED)
        return;
    metric->combining = COMBINING_SUM;
    for (size_t i = 0; i < COUNT_OF(known_metrics); i++) {
        if (strcmp(profile_text(profile, metric->name), known_metrics[i].name) == 0)
            metric->combining = known_metrics[i].combining;
    }
}

void complete_module(const struct profile *profile, struct module *module)
{
    if (module->role == ROLE_UNSTATED)
        module->role = module_role_of(module->kind, profile_text(profile, module->path));
}

static void complete_marker(struct function *function, const char *name)
{
    function->kind = FUNCTION_MARKER;
    for (enum marker marker = 0; marker < MARKER_COUNT; marker++) {
        if (strcmp(name, markers[marker].name) == 0) {
            function->kind = markers[marker].is_off_cpu ? FUNCTION_OFF_CPU : FUNCTION_MARKER;
            function->variant = marker + 1;
        }
    }
}

void complete_function(const struct profile *profile, struct function *function)
{
    if (function->kind != FUNCTION_UNSTATED)
        return;
    const struct module *module = &profile->modules.items[function->module];
    const char *name = profile_text(profile, function->name);
    const char *module_name = base_name(profile_text(profile, module->path));

    if (!function->module && *name == '[' && ends_with(name, "]"))
        complete_marker(function, name);
    else if (module->kind == MODULE_JIT)
        function->kind = strcmp(name, module_name) == 0 ? FUNCTION_UNNAMED : FUNCTION_JIT;
    else if (starts_with(name, module_name) && starts_with(name + strlen(module_name), "+0x"))
        function->kind = FUNCTION_UNNAMED;
    else
        function->kind = FUNCTION_ORDINARY;
}

void complete_all_rows(struct profile *profile)
{
    vector_each (metric, &profile->metrics)
        complete_metric(profile, metric);
    for (uint32_t id = 1; id < profile->modules.count; id++)
        complete_module(profile, &profile->modules.items[id]);
    for (uint32_t id = 1; id < profile->functions.count; id++)
        complete_function(profile, &profile->functions.items[id]);
}
