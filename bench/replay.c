/* replay CPUS SECONDS [unthinned]: plays the samples of so many busy threads to a recorder, in real
 * time, as from a ring of 1 MiB on each CPU. The stacks are real ones of this program, and too many
 * for any cache. A quarter of them have `one_quarter`. Prints how many samples were due and how
 * many were lost. The profile is replay.sonde. */
#include "base/clock.h"
#include "base/file.h"
#include "record/recorder.h"
#include "sources/engine.h"
#include "target/machine.h"
#include "target/procfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

#define PERIOD (1003 * MICROSECOND)
#define RING_SAMPLES 15
#define STACK_COUNT 4096
#define DEPTH 200 /* of two frames each */
#define FRAME_SIZE 200
#define FIRST_TID 5000000

static VECTOR(struct sample_record) samples;
static const uint8_t *stack_end;
static unsigned seed = 1;

static __attribute__((noinline)) void capture(void)
{
    struct sample_record sample = {.weight = PERIOD};
    ucontext_t context;

    getcontext(&context);
#if defined(__x86_64__)
    register_set(&sample.registers, REGISTER_PC, context.uc_mcontext.gregs[REG_RIP]);
    register_set(&sample.registers, REGISTER_SP, context.uc_mcontext.gregs[REG_RSP]);
    register_set(&sample.registers, REGISTER_FP, context.uc_mcontext.gregs[REG_RBP]);
#else
    register_set(&sample.registers, REGISTER_PC, context.uc_mcontext.pc);
    register_set(&sample.registers, REGISTER_SP, context.uc_mcontext.sp);
    register_set(&sample.registers, REGISTER_FP, context.uc_mcontext.regs[REGISTER_FP]);
#endif
    sample.stack_address = sample.registers.values[REGISTER_SP];
    sample.stack.size = (uintptr_t)stack_end - sample.stack_address;
    sample.stack.data = copy_bytes(stack_end - sample.stack.size, sample.stack.size);
    vector_push(&samples, sample);
}

static void descend(int depth);

#define STEP(name)                                                                                 \
    static __attribute__((noinline)) void name(int depth)                                          \
    {                                                                                              \
        volatile char frame[FRAME_SIZE] = {0};                                                     \
        descend(depth);                                                                            \
        frame[0] = frame[1] + __LINE__; /* keeps the steps apart */                                \
    }
STEP(left)
STEP(right)
STEP(one_quarter)

static void descend(int depth)
{
    if (depth)
        (rand_r(&seed) % 2 ? left : right)(depth - 1);
    else
        capture();
}

static void begin_process(const struct sink *sink, uint64_t time_ns)
{
    struct record record = {.pid = getpid(), .tid = getpid(), .time_ns = time_ns};
    AUTO_VECTOR char_vector maps = {0};

    procfs_read_maps(getpid(), getpid(), &maps);
    deliver_maps(maps.items, &record, sink);
}

struct replay {
    struct recorder *recorder;
    uint32_t pid;
    uint32_t cpus;
    bool hides_cpus; /* a recorder that sees only one thins nothing */
    uint64_t start_ns;
    uint64_t next; /* counts the samples of all CPUs */
    uint64_t lost;
};

/* The engine wakes when a ring is a quarter full. */
static void play_round(struct replay *replay)
{
    struct sink sink = recorder_sink(replay->recorder);
    uint64_t round_ns = now();

    for (uint64_t time_ns;
         (time_ns = replay->start_ns + replay->next * PERIOD / replay->cpus) <= round_ns;
         replay->next++) {
        uint32_t cpu = replay->next % replay->cpus;
        struct sample_record sample = samples.items[rand_r(&seed) % STACK_COUNT];
        sample.thread_cpu_ns = (replay->next / replay->cpus + 1) * PERIOD;
        if (now() - time_ns > RING_SAMPLES * PERIOD)
            replay->lost++;
        else
            deliver(&sink, &(struct record){.kind = RECORD_SAMPLE,
                                            .pid = replay->pid,
                                            .tid = FIRST_TID + cpu,
                                            .cpu = replay->hides_cpus ? 0 : cpu,
                                            .time_ns = time_ns,
                                            .sample = &sample});
    }
    recorder_tick(replay->recorder, round_ns);
    struct timespec wake = timespec_of(round_ns + RING_SAMPLES / 4 * PERIOD);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
}

int main(int count, char **arguments)
{
    if (count < 3)
        return 2;
    stack_end = (const uint8_t *)arguments;
    for (int i = 0; i < STACK_COUNT; i++)
        (i % 4 ? left : one_quarter)(DEPTH);
    prefer_low_latency();
    prefer_dense_heap();

    AUTO_CLOSE int file = open("replay.sonde", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    struct replay replay = {.pid = getpid(),
                            .cpus = strtoul(arguments[1], NULL, 10),
                            .hides_cpus = count > 3,
                            .start_ns = now()};
    uint64_t end_ns = replay.start_ns + strtoul(arguments[2], NULL, 10) * SECOND;
    replay.recorder = recorder_create(&(struct recorder_options){
        .descriptor = file,
        .is_live = true,
        .with_names = true,
        .origin_ns = replay.start_ns,
        .events =
            &(struct recorded_event){.kind = METRIC_OF_CPU_TIME, .period = PERIOD / MICROSECOND},
        .event_count = 1});
    struct sink sink = recorder_sink(replay.recorder);
    begin_process(&sink, replay.start_ns);
    while (now() < end_ns)
        play_round(&replay);
    bool is_written = recorder_finish(replay.recorder, now(), 0, -1, &(struct error){0});
    recorder_destroy(replay.recorder);
    printf("%" PRIu64 " %" PRIu64 "\n", replay.next, replay.lost);
    return !is_written;
}
