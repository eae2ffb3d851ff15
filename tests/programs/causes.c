/* Threads that wait for the function `guilty`, and never for `innocent`, which runs as much.
 * Usage: causes SCENARIO MILLISECONDS-A-STEP STEPS. It times itself, and writes a line to
 * spans-PID.txt for each call of either and each wait: its name, its thread, and its start and end
 * in microseconds. */
#include "common.h"

#include <sys/mman.h>
#include <sys/wait.h>
#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef WITH_MPI
#include <mpi.h>
#endif

#define CALIBRATION_ROUNDS 20000000
#define POOL_SIZE 20
#define MOST_SPANS 1000000

static double step_ms;
static int steps;
static double rounds_per_ms;
static _Atomic int is_over;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t outer_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_spinlock_t spin_lock;

/* Children write to it too. */
static struct {
    _Atomic int count;
    struct span {
        const char *name;
        int thread;
        double begin_ms;
        double end_ms;
    } spans[MOST_SPANS];
} * diary;

static __thread int thread_id;

#define TIMED(name, statement)                                                                     \
    do {                                                                                           \
        double began_ms = milliseconds_on(CLOCK_MONOTONIC);                                        \
        statement;                                                                                 \
        note_span(name, began_ms);                                                                 \
    } while (0)

static void note_span(const char *name, double began_ms)
{
    int index = diary->count++;

    CHECK(index < MOST_SPANS);
    thread_id = thread_id ? thread_id : gettid();
    diary->spans[index] =
        (struct span){name, thread_id, began_ms, milliseconds_on(CLOCK_MONOTONIC)};
}

static void write_spans(void)
{
    char path[32];

    snprintf(path, sizeof path, "spans-%d.txt", getpid());
    FILE *file = fopen(path, "w");
    CHECK(file);
    for (int i = 0, count = diary->count; i < count; i++) {
        const struct span *span = &diary->spans[i];
        if (span->end_ms)
            fprintf(file, "%s %d %ld %ld\n", span->name, span->thread, (long)(span->begin_ms * 1e3),
                    (long)(span->end_ms * 1e3));
    }
    fclose(file);
}

KEPT void work(double milliseconds)
{
    BURN((long)(milliseconds * rounds_per_ms));
}

/* Steps vary, so as not to keep time with the samples, and alike in every thread. */
static double length_of(int step)
{
    return step_ms * (0.75 + (double)((unsigned)step * 2654435761U % 1000) / 2000);
}

KEPT void guilty(int step)
{
    TIMED(__func__, work(length_of(step)));
}

KEPT void innocent(int step)
{
    TIMED(__func__, work(length_of(step)));
}

KEPT void *take_turns(void *unused)
{
    for (int step = 0; step < steps; step++) {
        TIMED("wait", pthread_mutex_lock(&mutex));
        guilty(step);
        guilty(step + 1);
        pthread_mutex_unlock(&mutex);
        innocent(step);
    }
    return unused;
}

KEPT void *take_turns_spinning(void *unused)
{
    for (int step = 0; step < steps; step++) {
        TIMED("wait", pthread_spin_lock(&spin_lock));
        guilty(step);
        guilty(step + 1);
        pthread_spin_unlock(&spin_lock);
        innocent(step);
    }
    return unused;
}

/* The threads are never joined, so that all their waiting is for the lock. */
static void run_in_two(void *(*function)(void *))
{
    pthread_t other = start_thread_with(function, NULL);

    function(NULL);
    while (pthread_tryjoin_np(other, NULL) != 0)
        usleep(1000);
}

KEPT void *visit_briefly(void *lock)
{
    while (!is_over) {
        TIMED("wait", pthread_mutex_lock(lock));
        pthread_mutex_unlock(lock);
        usleep((useconds_t)(step_ms * 200));
    }
    return NULL;
}

KEPT void *visit_under_outer_lock(void *unused)
{
    while (!is_over) {
        pthread_mutex_lock(&outer_mutex);
        TIMED("wait", pthread_mutex_lock(&mutex));
        pthread_mutex_unlock(&mutex);
        pthread_mutex_unlock(&outer_mutex);
        usleep((useconds_t)(step_ms * 100));
    }
    return unused;
}

KEPT void guilty_sleep(int step)
{
    TIMED("guilty", usleep((useconds_t)(length_of(step) * 1000)));
}

static void hold(void (*while_holding)(int))
{
    for (int step = 0; step < steps; step++) {
        pthread_mutex_lock(&mutex);
        while_holding(step);
        pthread_mutex_unlock(&mutex);
        innocent(step);
    }
    is_over = 1;
}

KEPT void *be_guilty(void *step)
{
    guilty((int)(long)step);
    return NULL;
}

static void join_threads(void)
{
    for (long step = 0; step < steps; step++) {
        pthread_t thread = start_thread_with(be_guilty, (void *)step);
        TIMED("wait", pthread_join(thread, NULL));
        innocent((int)step);
    }
}

static void join_processes(void)
{
    for (int step = 0; step < steps; step++) {
        pid_t child = fork();
        if (!child) {
            thread_id = 0;
            guilty(step);
            _exit(0);
        }
        TIMED("wait", waitpid(step % 2 ? child : -1, NULL, 0));
        innocent(step);
    }
}

KEPT void *await_work(void *unused)
{
    static pthread_cond_t work_has_come = PTHREAD_COND_INITIALIZER;

    pthread_mutex_lock(&outer_mutex);
    while (!is_over)
        pthread_cond_wait(&work_has_come, &outer_mutex);
    pthread_mutex_unlock(&outer_mutex);
    return unused;
}

#ifdef _OPENMP
KEPT void balanced_region(int step)
{
#pragma omp parallel
    innocent(step);
    STAY();
}

KEPT void serial_part(void)
{
    for (int step = 0; step < steps; step++) {
        balanced_region(step);
        guilty(step);
    }
}

/* With `alternates`, each thread has the same work over the run. */
KEPT void uneven_region(int alternates)
{
    for (int step = 0; step < steps; step++) {
#pragma omp parallel
        {
            innocent(step);
            if (omp_get_thread_num() == (alternates ? step % 2 : 1))
                guilty(step);
        }
    }
}

KEPT void critical_region(void)
{
#pragma omp parallel for schedule(dynamic)
    for (int step = 0; step < 2 * steps; step++) {
        innocent(step);
        double began_ms = milliseconds_on(CLOCK_MONOTONIC);
#pragma omp critical
        {
            note_span("wait", began_ms);
            guilty(step);
            guilty(step + 1);
        }
    }
}
#endif

#ifdef WITH_MPI
KEPT void uneven_ranks(int alternates)
{
    int rank;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Bcast(&rounds_per_ms, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    for (int step = 0; step < steps; step++) {
        innocent(step);
        if (rank == (alternates ? step % 2 : 1))
            guilty(step);
        TIMED("wait", MPI_Barrier(MPI_COMM_WORLD));
    }
    MPI_Finalize();
}
#endif

static void calibrate(void)
{
    double began_ms = milliseconds_on(CLOCK_THREAD_CPUTIME_ID);

    rounds_per_ms = CALIBRATION_ROUNDS;
    work(1);
    rounds_per_ms /= milliseconds_on(CLOCK_THREAD_CPUTIME_ID) - began_ms;
}

#define IS(name) (strcmp(arguments[1], name) == 0)

int main(int count, char **arguments)
{
    CHECK(count == 4);
    step_ms = atof(arguments[2]);
    steps = atoi(arguments[3]);
    diary = mmap(NULL, sizeof *diary, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(diary != MAP_FAILED);
    calibrate();
    pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);
    for (int i = 0; IS("pool") && i < POOL_SIZE; i++)
        start_thread_with(await_work, NULL);
    if (IS("mutex") || IS("pool"))
        run_in_two(take_turns);
    if (IS("spin"))
        run_in_two(take_turns_spinning);
    if (IS("sleeper") || IS("crowd"))
        start_thread_with(visit_briefly, &mutex);
    for (int i = 0; IS("crowd") && i < 3; i++)
        start_thread_with(visit_briefly, &mutex);
    if (IS("chain")) {
        start_thread_with(visit_under_outer_lock, NULL);
        start_thread_with(visit_briefly, &outer_mutex);
    }
    if (IS("sleeper") || IS("crowd") || IS("chain"))
        hold(IS("sleeper") ? guilty_sleep : guilty);
    if (IS("join"))
        join_threads();
    if (IS("child"))
        join_processes();
#ifdef _OPENMP
    if (IS("serial"))
        serial_part();
    if (IS("uneven") || IS("alternating"))
        uneven_region(IS("alternating"));
    if (IS("critical"))
        critical_region();
#endif
#ifdef WITH_MPI
    uneven_ranks(IS("alternating"));
#endif
    write_spans();
    return 0;
}
