#include "symbols/perf_cache.h"

#include "base/memory.h"

#include <string.h>

char *perf_cache_path(const char *build_id, const char *name)
{
    const char *home = getenv("HOME");

    if (!home || strlen(build_id) <= 2)
        return NULL;
    return format_text("%s/.debug/.build-id/%.2s/%s/%s", home, build_id, build_id + 2, name);
}
