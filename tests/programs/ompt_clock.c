/* An OMPT tool: libomp tells it when threads wait, and it prints the microseconds that they spent
 * at barriers while a region was open, idle outside one, and waiting for locks. */
#include <omp-tools.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

static atomic_long barrier_us, idle_us, lock_us;
static atomic_long last_end_us;
static _Thread_local long began_us;

static long now_us(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void on_parallel_end(ompt_data_t *region, ompt_data_t *task, int flags, const void *code)
{
    (void)region, (void)task, (void)flags, (void)code;
    last_end_us = now_us();
}

/* A worker is told that its last barrier is over only when the next region begins. */
static void on_wait(ompt_sync_region_t kind, ompt_scope_endpoint_t endpoint, ompt_data_t *region,
                    ompt_data_t *task, const void *code)
{
    long time_us = now_us();
    long end_us = last_end_us > began_us ? last_end_us : time_us;

    (void)kind, (void)region, (void)task, (void)code;
    if (endpoint == ompt_scope_begin) {
        began_us = time_us;
        return;
    }
    barrier_us += end_us - began_us;
    idle_us += time_us - end_us;
}

static void on_acquire(ompt_mutex_t kind, unsigned hint, unsigned type, ompt_wait_id_t lock,
                       const void *code)
{
    (void)kind, (void)hint, (void)type, (void)lock, (void)code;
    began_us = now_us();
}

static void on_acquired(ompt_mutex_t kind, ompt_wait_id_t lock, const void *code)
{
    (void)kind, (void)lock, (void)code;
    lock_us += now_us() - began_us;
}

static int initialize(ompt_function_lookup_t look_up, int device, ompt_data_t *data)
{
    ompt_set_callback_t set = (ompt_set_callback_t)look_up("ompt_set_callback");

    (void)device, (void)data;
    set(ompt_callback_parallel_end, (ompt_callback_t)on_parallel_end);
    set(ompt_callback_sync_region_wait, (ompt_callback_t)on_wait);
    set(ompt_callback_mutex_acquire, (ompt_callback_t)on_acquire);
    set(ompt_callback_mutex_acquired, (ompt_callback_t)on_acquired);
    return 1;
}

static void finalize(ompt_data_t *data)
{
    (void)data;
    printf("{\"barrier\": %ld, \"idle\": %ld, \"lock\": %ld}\n", barrier_us, idle_us, lock_us);
}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime)
{
    static ompt_start_tool_result_t tool = {.initialize = initialize, .finalize = finalize};

    (void)version, (void)runtime;
    return &tool;
}
