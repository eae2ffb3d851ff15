#include "report/efficiency_text.h"

#include "base/order.h"
#include "profile/figures.h"

/* A loss is mentioned if it is at least the whole divided by this. */
#define NOTABLE_DIVISOR 200

static const struct {
    const char *key;
    const char *words;
} losses[LOSS_COUNT] = {
    [LOSS_SERIAL] = {.key = "serial", .words = "serial code"},
    [LOSS_UNEVEN] = {.key = "uneven", .words = "uneven work"},
    [LOSS_LOCKS] = {.key = "locks", .words = "locks"},
    [LOSS_ASLEEP] = {.key = "uneven_or_locks", .words = "uneven work or locks"},
    [LOSS_RANKS] = {.key = "other_ranks", .words = "waiting for other ranks"},
    [LOSS_MPI] = {.key = "mpi", .words = "MPI while no rank works"},
    [LOSS_RUNTIME] = {.key = "openmp", .words = "OpenMP itself"},
    [LOSS_YIELDING] = {.key = "yielding", .words = "spinning in sched_yield"},
    [LOSS_NO_CPU] = {.key = "runnable", .words = "waiting for a CPU"},
    [LOSS_BLOCKED] = {.key = "blocked", .words = "sleeping"},
};

const char *loss_key(enum loss loss)
{
    return losses[loss].key;
}

const char *loss_words(const struct efficiency *efficiency, enum loss loss)
{
    if (loss == LOSS_BLOCKED && !efficiency->has_times)
        return "time off the CPU";
    return loss == LOSS_MPI && !efficiency->is_job ? "MPI" : losses[loss].words;
}

id_vector notable_losses(const struct efficiency *efficiency)
{
    AUTO_VECTOR VECTOR(struct ranked) order = {0};
    id_vector notable = {0};

    for (uint32_t loss = 0; loss < LOSS_COUNT; loss++) {
        if (efficiency->lost_us[loss] > efficiency->capacity_us / NOTABLE_DIVISOR)
            vector_push(&order, {.key = UINT64_MAX - efficiency->lost_us[loss], .index = loss});
    }
    vector_sort_by_key(&order);
    vector_each (ranked, &order)
        vector_push(&notable, ranked->index);
    return notable;
}

void print_efficiency_line(FILE *stream, const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    CLEANUP(efficiency_deinit) struct efficiency efficiency = {0};

    if (profile_has_openmp(profile) || (profile->runs.items[0].flags & RUN_HAS_RANK))
        efficiency_init(&efficiency, selection);
    if (efficiency.threads < 2 || !efficiency.capacity_us)
        return;
    AUTO_VECTOR id_vector notable = notable_losses(&efficiency);
    fprintf(stream, "Parallel efficiency %s",
            share_figure(efficiency.computing_us, efficiency.capacity_us).text);
    vector_each (loss, &notable)
        fprintf(stream, "%s %s to %s", loss == notable.items ? "; lost" : ",",
                share_figure(efficiency.lost_us[*loss], efficiency.capacity_us).text,
                loss_words(&efficiency, *loss));
    fputc('\n', stream);
}
