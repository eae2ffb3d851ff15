#include "events/counters.h"

#include "base/text.h"

#define COUNTER_COUNT 64

struct assignment {
    const event_list *events;
    int *assigned;
    int holders[COUNTER_COUNT]; /* an event's index, or -1 */
    uint64_t tried;
};

static bool take(struct assignment *state, int event, int counter)
{
    state->holders[counter] = event;
    state->assigned[event] = counter;
    return true;
}

/* Takes a free counter, or else one whose holder can move. */
static bool place(struct assignment *state, int event)
{
    uint64_t allowed = state->events->items[event].counters;

    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        if ((allowed >> counter & 1) && state->holders[counter] < 0)
            return take(state, event, counter);
    }
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        if (!((allowed & ~state->tried) >> counter & 1))
            continue;
        state->tried |= (uint64_t)1 << counter;
        if (place(state, state->holders[counter]))
            return take(state, event, counter);
    }
    return false;
}

/* The counters that were tried are just those that the event competes for. */
static bool explain_conflict(const struct assignment *state, int event, struct error *error)
{
    AUTO_VECTOR char_vector rivals = {0};
    AUTO_VECTOR char_vector counters = {0};
    int count = __builtin_popcountll(state->tried);

    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        if (!(state->tried >> counter & 1))
            continue;
        text_format(&rivals, "%s%s", rivals.count ? ", " : "",
                    state->events->items[state->holders[counter]].name);
        text_format(&counters, "%s%s%d", counters.count ? ", " : "",
                    counter >= FIRST_FIXED_COUNTER ? "fixed " : "", counter % FIRST_FIXED_COUNTER);
    }
    const char *name = state->events->items[event].name;
    if (count == 1)
        return fail(error, "%s and %s both need counter %s", rivals.items, name, counters.items);
    return fail(error, "%s and %s need %d counters, and can use only counters %s", rivals.items,
                name, count + 1, counters.items);
}

bool assign_counters(const event_list *events, int *assigned, struct error *error)
{
    struct assignment state = {.events = events, .assigned = assigned};

    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        state.holders[counter] = -1;
    for (size_t event = 0; event < events->count; event++)
        assigned[event] = NO_COUNTER;
    for (int choices = 1; choices <= COUNTER_COUNT; choices++) {
        for (int event = 0; event < (int)events->count; event++) {
            state.tried = 0;
            if (__builtin_popcountll(events->items[event].counters) == choices &&
                !place(&state, event))
                return explain_conflict(&state, event, error);
        }
    }
    return true;
}
