#include "symbols/download.h"

#include "base/clock.h"
#include "base/file.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#define LONGEST_STALL_NS (3 * SECOND)

#define LOADED(library, function) ((__typeof__(function) *)dlsym(library, #function))

/* libdebuginfod's progress callback has no context of its own that survives dlopen. */
static _Thread_local struct downloader *active;

static int watch_progress(debuginfod_client *client, long done, long total)
{
    (void)client;
    /* Until a transfer has a size, `done` only counts the callbacks. */
    if (total > 0 && done != active->last_progress) {
        active->last_progress = done;
        active->last_progress_ns = now();
    }
    if (now() - active->last_progress_ns > LONGEST_STALL_NS)
        active->is_off = true;
    return active->is_off;
}

struct image *download_debug_file(struct downloader *downloader, const struct build_id *id)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);

    if (downloader->is_off || !urls || !*urls || !id->size)
        return NULL;
    if (!downloader->library)
        downloader->library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
    void *library = downloader->library;
    debuginfod_client *client = library ? LOADED(library, debuginfod_begin)() : NULL;
    if (!client) {
        downloader->is_off = true;
        return NULL;
    }

    AUTO_FREE char *path = NULL;
    active = downloader;
    downloader->last_progress = 0;
    downloader->last_progress_ns = now();
    LOADED(library, debuginfod_set_progressfn)(client, watch_progress);
    AUTO_CLOSE int descriptor =
        LOADED(library, debuginfod_find_debuginfo)(client, id->bytes, (int)id->size, &path);
    LOADED(library, debuginfod_end)(client);
    return descriptor >= 0 ? image_open(path) : NULL;
}
