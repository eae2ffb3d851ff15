#include "record/namer.h"

#include "base/order.h"
#include "symbols/loop_finder.h"

#include <poll.h>
#include <pthread.h>

#define CATCH_UP_PATIENCE_NS (10 * MILLISECOND)
#define INTERRUPTION_CHECK_NS (50 * MILLISECOND)
#define THREAD_STACK_SIZE (8 * MIB)
/* Bytes of code in which loops are sought. */
#define FREE_LOOP_BUDGET (64 * KIB)
#define LOOP_BUDGET_PER_LOCATION 24

/* What the naming thread knows of a module. */
struct named_module {
    bool is_kernel;
    const struct image *image;
    const char *path;
    struct root *root; /* in use until there is a symbolizer */
    struct symbolizer *symbolizer;
    struct loop_finder loops;
    uint64_t checked_in_batch;

    /* These are the recording thread's own. */
    id_vector function_rows;
    bool may_hold_debug_info;
};

enum job_kind {
    JOB_NAME,      /* look up a location's address */
    JOB_MAKE_ROOM, /* have the symbolizer notice that memory is short */
    JOB_RETIRE,    /* nothing, but when it comes back no other job needs the module's image */
};

/* A request, and then its answer. */
struct job {
    enum job_kind kind;
    struct named_module *module;
    uint32_t location;
    uint32_t frame_count;
    uint64_t address;
    struct image *retired;
    enum name_origin origin;
};

struct batch {
    VECTOR(struct job) jobs;
    source_frames frames;
};

struct namer {
    struct modules *modules;
    VECTOR(struct named_module *) named;
    id_vector module_of_location;
    struct batch gathering;

    bool thread_is_running;
    pthread_t thread;
    struct search search;
    uint64_t batch_number;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct batch asked;
    struct batch answered;
    bool is_working;
    bool should_stop;
};

static void batch_deinit(struct batch *batch)
{
    vector_deinit(&batch->jobs);
    vector_deinit(&batch->frames);
}

static void batch_move(struct batch *to, struct batch *from)
{
    vector_append(&to->jobs, from->jobs.items, from->jobs.count);
    vector_append(&to->frames, from->frames.items, from->frames.count);
    from->jobs.count = 0;
    from->frames.count = 0;
}

static void stop_using_root(struct named_module *module)
{
    if (module->root)
        module->root->users--;
    module->root = NULL;
}

static void prepare(struct namer *namer, struct named_module *module)
{
    if (module->checked_in_batch == namer->batch_number)
        return;
    module->checked_in_batch = namer->batch_number;
    if (module->symbolizer)
        symbolizer_check_files(module->symbolizer);
    else if (module->is_kernel)
        module->symbolizer = symbolizer_create_for_kernel();
    else
        module->symbolizer = symbolizer_create(
            &namer->search, module->image, module->root ? module->root->path : NULL, module->path);
    stop_using_root(module);
}

static void answer(struct namer *namer, struct batch *batch)
{
    namer->batch_number++;
    vector_each (job, &batch->jobs) {
        struct named_module *module = job->module;
        size_t frames_before = batch->frames.count;
        if (job->kind != JOB_RETIRE)
            prepare(namer, module);
        if (job->kind != JOB_NAME)
            continue;
        symbolize(module->symbolizer, job->address, &batch->frames);
        job->frame_count = batch->frames.count - frames_before;
        job->origin = symbolizer_origin(module->symbolizer);
    }
}

static void *run_thread(void *context)
{
    struct namer *namer = context;
    CLEANUP(batch_deinit) struct batch batch = {0};

    pthread_mutex_lock(&namer->lock);
    while (!namer->should_stop) {
        if (!namer->asked.jobs.count) {
            pthread_cond_wait(&namer->changed, &namer->lock);
            continue;
        }
        batch_move(&batch, &namer->asked);
        namer->is_working = true;
        pthread_mutex_unlock(&namer->lock);
        answer(namer, &batch);
        pthread_mutex_lock(&namer->lock);
        batch_move(&namer->answered, &batch);
        namer->is_working = false;
        pthread_cond_broadcast(&namer->changed);
    }
    pthread_mutex_unlock(&namer->lock);
    return NULL;
}

struct namer *namer_create(struct modules *modules)
{
    struct namer *namer = allocate(1, sizeof *namer);

    namer->modules = modules;
    namer->search.sysroot = modules->sysroot;
    pthread_mutex_init(&namer->lock, NULL);
    pthread_cond_init(&namer->changed, NULL);
    return namer;
}

static struct named_module *named_module(struct namer *namer, uint32_t index)
{
    struct named_module **named = vector_slot(&namer->named, index);
    const struct loaded_module *module = namer->modules->all.items[index];

    if (!*named) {
        *named = allocate(1, sizeof **named);
        **named = (struct named_module){.is_kernel = module->kind == MODULE_KERNEL,
                                        .image = module->image,
                                        .path = module->path};
        if (module->root) {
            (*named)->root = module->root;
            module->root->users++;
        }
    }
    return *named;
}

void namer_request(struct namer *namer, uint32_t module, uint32_t location)
{
    const struct location *row = &namer->modules->output->profile.locations.items[location];
    struct job job = {.kind = JOB_NAME,
                      .module = named_module(namer, module),
                      .location = location,
                      .address = location_code_address(row)};

    job.module->may_hold_debug_info = true;
    *vector_slot(&namer->module_of_location, location) = module + 1;
    vector_push(&namer->gathering.jobs, job);
}

void namer_retire(struct namer *namer, uint32_t module, struct image *image)
{
    struct job job = {.kind = JOB_RETIRE, .module = named_module(namer, module), .retired = image};

    job.module->may_hold_debug_info = false;
    vector_push(&namer->gathering.jobs, job);
}

/* The samples come first, so DWARF goes when the recorder grows into the room that was left it. */
static void make_room_if_short(struct namer *namer)
{
    if (memory_has_room(0, PRIORITY_DEBUG_INFO))
        return;
    vector_each (module, &namer->named) {
        if (*module && (*module)->may_hold_debug_info) {
            (*module)->may_hold_debug_info = false;
            vector_push(&namer->gathering.jobs, {.kind = JOB_MAKE_ROOM, .module = *module});
        }
    }
}

static void note_origin(struct profile *profile, uint32_t row, enum name_origin origin)
{
    const struct module *module = &profile->modules.items[row];
    uint32_t names = NAMES_EXPORTS_ONLY + origin - ORIGIN_EXPORTS;

    if (origin == ORIGIN_NONE)
        names = module->names == NAMES_FILE_MISSING || module->kind == MODULE_KERNEL
                    ? NAMES_FILE_MISSING
                    : NAMES_FILE_CHANGED;
    if (module->names != names)
        profile_edit_module(profile, row)->names = names;
}

static void forget_module(struct named_module *module)
{
    stop_using_root(module);
    loop_finder_deinit(&module->loops);
    module->loops = (struct loop_finder){0};
    symbolizer_destroy(module->symbolizer);
    module->symbolizer = NULL;
    vector_deinit(&module->function_rows);
}

static void enter_answers(struct namer *namer, const struct batch *batch)
{
    struct profile *profile = &namer->modules->output->profile;
    const struct source_frame *frames = batch->frames.items;

    vector_each (job, &batch->jobs) {
        if (job->kind == JOB_RETIRE) {
            forget_module(job->module);
            image_destroy(job->retired);
        }
        if (job->kind != JOB_NAME)
            continue;
        profile_name_location(profile, job->location, frames, job->frame_count,
                              &job->module->function_rows);
        note_origin(profile, profile->locations.items[job->location].module, job->origin);
        frames += job->frame_count;
    }
}

/* By default a thread's stack is as large as `ulimit -s`, which may be gigabytes or too little. */
static bool start_thread(struct namer *namer)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    bool has_started = memory_has_room(THREAD_STACK_SIZE, PRIORITY_SYMBOLS) &&
                       pthread_create(&namer->thread, &attributes, run_thread, namer) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}

void namer_exchange(struct namer *namer)
{
    CLEANUP(batch_deinit) struct batch answered = {0};

    make_room_if_short(namer);
    if (namer->gathering.jobs.count && !namer->thread_is_running)
        namer->thread_is_running = start_thread(namer);
    if (!namer->thread_is_running)
        return;
    pthread_mutex_lock(&namer->lock);
    if (namer->gathering.jobs.count)
        pthread_cond_broadcast(&namer->changed);
    batch_move(&namer->asked, &namer->gathering);
    answered = namer->answered;
    namer->answered = (struct batch){0};
    pthread_mutex_unlock(&namer->lock);
    enter_answers(namer, &answered);
}

void namer_catch_up(struct namer *namer)
{
    struct timespec deadline = timespec_of(read_clock(CLOCK_REALTIME) + CATCH_UP_PATIENCE_NS);

    namer_exchange(namer);
    pthread_mutex_lock(&namer->lock);
    while ((namer->is_working || namer->asked.jobs.count) &&
           !pthread_cond_timedwait(&namer->changed, &namer->lock, &deadline))
        continue;
    pthread_mutex_unlock(&namer->lock);
    namer_exchange(namer);
}

static void stop_thread(struct namer *namer, int interruption)
{
    if (!namer->thread_is_running)
        return;
    pthread_mutex_lock(&namer->lock);
    while (namer->is_working || namer->asked.jobs.count) {
        struct timespec deadline = timespec_of(read_clock(CLOCK_REALTIME) + INTERRUPTION_CHECK_NS);
        if (pthread_cond_timedwait(&namer->changed, &namer->lock, &deadline) &&
            poll(&(struct pollfd){.fd = interruption, .events = POLLIN}, 1, 0) > 0)
            namer->search.downloader.is_off = true;
    }
    namer->should_stop = true;
    pthread_cond_broadcast(&namer->changed);
    pthread_mutex_unlock(&namer->lock);
    pthread_join(namer->thread, NULL);
    namer->thread_is_running = false;
    enter_answers(namer, &namer->answered);
}

/* The last requests are answered here, so a short run needs no second thread at all. */
void namer_finish(struct namer *namer, int interruption)
{
    if (namer->thread_is_running || getenv("DEBUGINFOD_URLS"))
        namer_exchange(namer);
    stop_thread(namer, interruption);
    answer(namer, &namer->gathering);
    enter_answers(namer, &namer->gathering);
    batch_deinit(&namer->gathering);
}

void namer_find_loops(struct namer *namer, const uint64_t *location_costs)
{
    struct profile *profile = &namer->modules->output->profile;
    AUTO_VECTOR VECTOR(struct ranked) order = {0};
    CLEANUP(loop_nest_deinit) struct loop_nest nest = {0};
    size_t spent = 0;

    for (uint32_t id = 1; id < namer->module_of_location.count; id++) {
        if (namer->module_of_location.items[id] && location_costs[id] &&
            profile->locations.items[id].kind <= LOCATION_RETURN)
            vector_push(&order, {.key = UINT64_MAX - location_costs[id], .index = id});
    }
    vector_sort_by_key(&order);
    vector_each (ranked, &order) {
        struct named_module *module =
            namer->named.items[namer->module_of_location.items[ranked->index] - 1];
        uint64_t address = location_code_address(&profile->locations.items[ranked->index]);
        size_t before = module->loops.bytes_analyzed;
        if (!module->symbolizer || module->is_kernel)
            continue;
        module->loops.symbolizer = module->symbolizer;
        module->loops.is_closed = spent > FREE_LOOP_BUDGET + LOOP_BUDGET_PER_LOCATION * order.count;
        if (loop_finder_nest(&module->loops, address, &nest))
            profile_place_in_loops(profile, ranked->index, &nest, &module->function_rows);
        spent += module->loops.bytes_analyzed - before;
    }
}

void namer_destroy(struct namer *namer)
{
    if (!namer)
        return;
    namer->search.downloader.is_off = true;
    stop_thread(namer, -1);
    vector_each (module, &namer->named) {
        if (*module)
            forget_module(*module);
        free(*module);
    }
    vector_deinit(&namer->named);
    vector_deinit(&namer->module_of_location);
    batch_deinit(&namer->gathering);
    batch_deinit(&namer->asked);
    batch_deinit(&namer->answered);
    pthread_mutex_destroy(&namer->lock);
    pthread_cond_destroy(&namer->changed);
    free(namer);
}
