#include "session/engine_choice.h"

#include "base/console.h"
#include "base/text.h"
#include "session/preloadable.h"
#include "session/python_entry.h"
#include "sources/hybrid/engine.h"
#include "sources/perf/engine.h"
#include "sources/preload/engine.h"
#include "target/machine.h"
#include "target/procfs.h"

#include <unistd.h>

/* With less of each stack than this, perf would cut many that the preload engine gives whole. */
#define SMALLEST_GOOD_STACK_COPY (32 * KIB)
#define SHORTEST_PRELOAD_PERIOD_US 1000
#define LIBRARY_NAME "libsonde.so"

/* The command's first word; NULL for other targets. */
static const char *program_of(const struct recording_request *request)
{
    return request->workload.target.kind == TARGET_COMMAND ? request->workload.command[0] : NULL;
}

/* Wrappers cost every call something, so each set of them is in a build of its own. */
static const char *library_name(const struct recorder_options *options)
{
    if (options->with_memory)
        return options->with_io ? "sonde/memory-io/" LIBRARY_NAME : "sonde/memory/" LIBRARY_NAME;
    return options->with_io ? "sonde/io/" LIBRARY_NAME : LIBRARY_NAME;
}

static bool measures_calls(const struct recording_request *request)
{
    return request->recorder.with_memory || request->recorder.with_io;
}

static struct preload_options options_for(const struct recording_request *request,
                                          enum library_role role, const char *library)
{
    return (struct preload_options){.role = role,
                                    .target = &request->workload.target,
                                    .events = &request->workload.events,
                                    .library = library,
                                    .command = request->workload.command,
                                    .starts_paused = request->recorder.starts_paused};
}

static struct engine *create_preload(const struct recording_request *request, struct error *error)
{
    struct error reason;

    if (request->workload.target.kind != TARGET_COMMAND ||
        request->workload.target.cpus_were_chosen) {
        error_set(error,
                  "the preload engine can only follow a command that Sonde starts, on all CPUs");
        return NULL;
    }
    if (!can_be_preloaded(program_of(request), &reason)) {
        error_set(error, "the preload engine cannot profile this command: %s", reason.message);
        return NULL;
    }
    AUTO_FREE char *library = find_library(library_name(&request->recorder), error);
    struct preload_options options = options_for(request, LIBRARY_ALONE, library);
    return library ? preload_engine_create(&options, error) : NULL;
}

/* The library does nothing there but provide the functions. */
static void provide_hpctoolkit_calls(const struct recording_request *request, struct engine *engine)
{
    struct error unused;
    AUTO_FREE char *library = program_of(request) && uses_hpctoolkit_calls(program_of(request))
                                  ? find_library(LIBRARY_NAME, &unused)
                                  : NULL;

    if (library)
        vector_push(&engine->settings, preload_setting(library, request->workload.command));
}

/* Takes the perf engine over. Perf alone covers a command that the library cannot enter. */
static struct engine *add_library(const struct recording_request *request, struct engine *perf,
                                  struct error *error)
{
    enum library_role role =
        request->engine == ENGINE_HYBRID ? LIBRARY_FOR_SAMPLES : LIBRARY_FOR_CALLS;
    enum skip_cause cause = why_not_preloaded(program_of(request));
    AUTO_FREE char *library = find_library(library_name(&request->recorder), error);
    struct preload_options options = options_for(request, role, cause ? NULL : library);

    if (!library) {
        engine_destroy(perf);
        return NULL;
    }
    struct engine *engine = hybrid_engine_create(perf, &options, error);
    if (engine && cause)
        engine_list_unsampled(engine, request->workload.target.pids.items[0],
                              base_name(program_of(request)), skip_reason(cause));
    return engine;
}

static bool samples_cpu_time(const struct recording_request *request)
{
    vector_each (event, &request->workload.events) {
        if (event->kind == EVENT_CPU_TIME)
            return true;
    }
    return false;
}

static bool may_enter_python(const struct recording_request *request)
{
    return request->engine == ENGINE_AUTO && program_of(request) &&
           !request->workload.target.cpus_were_chosen && samples_cpu_time(request) &&
           !uses_hpctoolkit_calls(program_of(request));
}

/* Takes the perf engine over. That does alone if the library is missing, or if a limit leaves no
 * room for the channel. */
static struct engine *add_library_for_python(struct recording_request *request, struct engine *perf,
                                             struct error *error)
{
    struct preload_options options = options_for(request, LIBRARY_FOR_PYTHON, NULL);
    struct error unused;
    AUTO_FREE char *library = find_library(LIBRARY_NAME, &unused);

    if (!library)
        return perf;
    struct engine *engine = hybrid_engine_create(perf, &options, error);
    if (!engine)
        return perf_engine_create(&request->workload.target, &request->workload.events,
                                  &(bool){false}, error);
    add_python_settings(&engine->settings, request->workload.command, library,
                        hybrid_engine_channel(engine));
    return engine;
}

static bool is_cramped(const struct recording_request *request, const struct engine *perf)
{
    const struct event *first = request->workload.events.items;
    struct error unused;

    /* The preload engine's clock cannot go faster than the kernel's tick, so a high rate stays with
     * perf. */
    return perf->stack_copy_size < SMALLEST_GOOD_STACK_COPY &&
           request->workload.events.count == 1 && first->kind == EVENT_CPU_TIME &&
           first->period >= SHORTEST_PRELOAD_PERIOD_US &&
           request->workload.target.kind == TARGET_COMMAND &&
           can_be_preloaded(program_of(request), &unused);
}

static struct engine *fall_back(const struct recording_request *request, const struct error *cause,
                                const struct error *remedy, struct error *error)
{
    struct engine *engine = create_preload(request, error);

    if (!engine)
        error_set(error, "%s, and %s. To use perf: %s", cause->message, error->message,
                  remedy->message);
    else if (!request->is_quiet)
        say("%s, so the preload engine is recording", cause->message);
    return engine;
}

/* The ranks on a node share one allowance of ring memory, and a rank stays where its launcher has
 * bound it. */
static struct engine *create_perf(struct recording_request *request, bool *rings_do_not_fit,
                                  struct error *error)
{
    struct target *target = &request->workload.target;
    struct engine *perf =
        perf_engine_create(target, &request->workload.events, rings_do_not_fit, error);

    if (!request->job.is_rank || target->cpus_were_chosen ||
        !(perf ? is_cramped(request, perf) : *rings_do_not_fit))
        return perf;
    engine_destroy(perf);
    target->cpus.count = 0;
    bound_cpus(&target->cpus);
    return perf_engine_create(target, &request->workload.events, rings_do_not_fit, error);
}

static bool check_request(const struct recording_request *request, struct error *error)
{
    const char *asked = measures_calls(request)
                            ? request->recorder.with_memory ? "--memory" : "--io"
                            : "--engine hybrid";
    struct error reason;

    if (!measures_calls(request) && request->engine != ENGINE_HYBRID)
        return true;
    if (request->engine == ENGINE_PERF)
        return fail(error, "%s needs the library in the program, which --engine perf keeps out",
                    asked);
    if (!program_of(request) || request->workload.target.cpus_were_chosen)
        return fail(error, "%s can only follow a command that Sonde starts, on all CPUs", asked);
    if (measures_calls(request) && !can_be_preloaded(program_of(request), &reason))
        return fail(error, "%s cannot measure this command: %s", asked, reason.message);
    return true;
}

static struct engine *create_engine(struct recording_request *request, struct error *error)
{
    struct error cause;
    struct error remedy;
    bool rings_do_not_fit = false;

    if (!procfs_check(error) || !check_request(request, error))
        return NULL;
    if (request->engine == ENGINE_PRELOAD)
        return create_preload(request, error);
    enum perf_access access = probe_perf(&cause, &remedy);
    if (access == PERF_DENIED && request->engine != ENGINE_AUTO) {
        error_set(error, "%s. Use --engine preload, or: %s", cause.message, remedy.message);
        return NULL;
    }
    if (access == PERF_DENIED)
        return fall_back(request, &cause, &remedy, error);

    request->workload.target.may_see_kernel = access == PERF_WITH_KERNEL;
    struct engine *perf = create_perf(request, &rings_do_not_fit, error);
    if (request->engine == ENGINE_AUTO && (perf ? is_cramped(request, perf) : rings_do_not_fit)) {
        engine_destroy(perf);
        error_set(&cause, "too little locked memory is left for perf's rings");
        error_set(&remedy, "raise ulimit -l");
        return fall_back(request, &cause, &remedy, error);
    }
    if (perf && (measures_calls(request) || request->engine == ENGINE_HYBRID))
        return add_library(request, perf, error);
    if (perf && may_enter_python(request))
        return add_library_for_python(request, perf, error);
    if (perf)
        provide_hpctoolkit_calls(request, perf);
    return perf;
}

struct engine *choose_engine(struct recording_request *request, struct error *error)
{
    struct engine *engine = create_engine(request, error);

    if (!engine || !program_of(request) || request->workload.target.cpus_were_chosen)
        return engine;
    if (strcmp(engine->name, "preload") == 0)
        engine->allows_hybrid = request->engine == ENGINE_PRELOAD &&
                                probe_perf(&(struct error){0}, NULL) != PERF_DENIED;
    else
        engine->allows_hybrid = !why_not_preloaded(program_of(request));
    return engine;
}
