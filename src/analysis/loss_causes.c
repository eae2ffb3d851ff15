#include "analysis/loss_causes.h"

#include "analysis/activity.h"
#include "base/order.h"

#include <math.h>

/* The steps at or above one that may be named for it. */
struct candidates {
    uint32_t function;
    uint32_t region;
};

static struct candidates *find_candidates(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    struct candidates *candidates = allocate(selection->steps.count, sizeof *candidates);

    for (uint32_t id = 1; id < selection->steps.count; id++) {
        const struct step *step = &selection->steps.items[id];
        uint32_t function = step_frame(selection, id)->function;
        const struct function *row = step_function(selection, id);
        bool is_program = row->kind != FUNCTION_MARKER && row->kind != FUNCTION_OFF_CPU &&
                          !(row->module && serves_its_caller(profile, row->module));
        candidates[id] = candidates[step->parent];
        if (is_program && !step->is_inlined)
            candidates[id].function = id;
        if (function_as_compiled(profile, function) != function)
            candidates[id].region = id;
    }
    return candidates;
}

/* A cause, or its part through one caller. */
struct tally {
    struct loss_cause cause;
    double lost_us;
    uint32_t whole; /* for a part, one more than the index of its cause */
};

struct tallies {
    VECTOR(struct tally) rows;
    struct map ids;
};

static uint32_t add_to_tally(struct tallies *tallies, uint64_t key, struct tally more)
{
    uint32_t id = map_get_or_put(&tallies->ids, key, tallies->rows.count + 1);

    if (id > tallies->rows.count)
        vector_push(&tallies->rows, more);
    else
        tallies->rows.items[id - 1].lost_us += more.lost_us;
    return id;
}

static void tallies_deinit(struct tallies *tallies)
{
    vector_deinit(&tallies->rows);
    map_deinit(&tallies->ids);
}

static int compare_causes(const void *a, const void *b)
{
    const struct loss_cause *first = a;
    const struct loss_cause *second = b;

    return first->lost_us != second->lost_us
               ? COMPARE(second->lost_us, first->lost_us)
               : COMPARE(pair_key(first->step, first->loss), pair_key(second->step, second->loss));
}

void list_loss_causes(struct efficiency *efficiency, const struct selection *selection,
                      const struct step_losses *by_step)
{
    AUTO_FREE struct candidates *candidates = find_candidates(selection);
    CLEANUP(tallies_deinit) struct tallies wholes = {0};
    CLEANUP(tallies_deinit) struct tallies parts = {0};

    for (uint32_t id = 1; id < selection->steps.count; id++) {
        for (enum loss loss = 0; loss < LOSSES_WITH_CAUSE; loss++) {
            bool is_of_region = candidates[id].region && loss != LOSS_RANKS;
            uint32_t step = is_of_region ? candidates[id].region : candidates[id].function;
            if (by_step[id].us[loss] <= 0)
                continue;
            struct tally tally = {.cause = {.loss = loss, .step = step ? step : id},
                                  .lost_us = by_step[id].us[loss]};
            tally.whole = add_to_tally(
                &wholes, pair_key(step_frame(selection, tally.cause.step)->function, loss), tally);
            uint32_t caller = candidates[selection->steps.items[step].parent].function;
            if (!caller || step == candidates[id].region)
                continue;
            tally.cause.caller = step_frame(selection, caller)->function;
            add_to_tally(&parts, pair_key(tally.whole, tally.cause.caller), tally);
        }
    }
    vector_each (whole, &wholes.rows) {
        whole->cause.lost_us = (uint64_t)llround(whole->lost_us);
        vector_push(&efficiency->causes, whole->cause);
    }
    vector_each (part, &parts.rows) {
        struct loss_cause *cause = &efficiency->causes.items[part->whole - 1];
        if (2 * part->lost_us > (double)cause->lost_us)
            cause->caller = part->cause.caller;
    }
    vector_sort(&efficiency->causes, compare_causes);
}
