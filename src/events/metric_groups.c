#include "events/metric_groups.h"

/* Events that take no core's counter need no group, and are kept in this one. */
#define UNGROUPED 0

struct packer {
    const struct event_packing *packing;
    VECTOR(id_vector) groups;
    id_vector group_of_step; /* for each input step of each metric, in order */
};

static size_t place_in(const id_vector *members, uint32_t event)
{
    size_t place = 0;

    while (place < members->count && members->items[place] != event)
        place++;
    return place;
}

static bool holds(const id_vector *members, uint32_t event)
{
    return place_in(members, event) < members->count;
}

static void add_member(const struct packer *packer, id_vector *members, uint32_t event)
{
    uint32_t slots = packer->packing->slots;

    if (slots != NO_EVENT && !holds(members, slots) &&
        (event == slots || event_needs_slots(&packer->packing->events->items[event])))
        vector_splice(members, 0, 0, &slots, 1);
    if (!holds(members, event))
        vector_push(members, event);
}

static bool fits(const struct packer *packer, const id_vector *members)
{
    const struct event_packing *packing = packer->packing;
    AUTO_VECTOR VECTOR(const struct event *) events = {0};

    vector_each (member, members)
        vector_push(&events, &packing->events->items[*member]);
    return packing->fits(packing->context, events.items, events.count);
}

/* Adds the events to a group if they all fit. */
static bool join(const struct packer *packer, id_vector *group, const id_vector *events)
{
    AUTO_VECTOR id_vector members = {0};

    vector_each (member, group)
        vector_push(&members, *member);
    vector_each (event, events)
        add_member(packer, &members, *event);
    /* One event must do alone, whatever a watchdog leaves it. */
    if ((group->count || events->count > 1) && !fits(packer, &members))
        return false;
    vector_splice(group, 0, group->count, members.items, members.count);
    return true;
}

static bool holds_all(const id_vector *group, const id_vector *events)
{
    vector_each (event, events) {
        if (!holds(group, *event))
            return false;
    }
    return true;
}

/* The group that now has all the events, or UNGROUPED if none can. Only the last group is tried
 * for room, since each try asks the kernel. */
static uint32_t place_together(struct packer *packer, const id_vector *events)
{
    uint32_t last = (uint32_t)packer->groups.count - 1;
    id_vector fresh = {0};

    for (uint32_t group = UNGROUPED + 1; group <= last; group++) {
        if (holds_all(&packer->groups.items[group], events))
            return group;
    }
    if (last != UNGROUPED && join(packer, &packer->groups.items[last], events))
        return last;
    return join(packer, &fresh, events) ? (uint32_t)vector_push(&packer->groups, fresh) : UNGROUPED;
}

static bool is_event(const struct formula_step *step)
{
    return step->operation == FORMULA_INPUT && step->metric != NO_EVENT;
}

static bool takes_counter(const struct packer *packer, uint32_t event)
{
    return packer->packing->events->items[event].codes[0].is_of_core;
}

static void place_metric(struct packer *packer, const formula *steps)
{
    AUTO_VECTOR id_vector needed = {0};

    vector_each (step, steps) {
        if (is_event(step) && takes_counter(packer, step->metric) && !holds(&needed, step->metric))
            vector_push(&needed, step->metric);
    }
    uint32_t shared = needed.count ? place_together(packer, &needed) : UNGROUPED;
    vector_each (step, steps) {
        uint32_t group = UNGROUPED;
        if (!is_event(step))
            continue;
        if (!takes_counter(packer, step->metric))
            add_member(packer, &packer->groups.items[UNGROUPED], step->metric);
        else if (shared != UNGROUPED)
            group = shared;
        else
            group = place_together(packer, &(id_vector){.items = &step->metric, .count = 1});
        vector_push(&packer->group_of_step, group);
    }
}

static void list_groups(const struct packer *packer, event_list *opened, id_vector *starts)
{
    vector_each (group, &packer->groups) {
        uint32_t start = (uint32_t)opened->count;
        vector_push(starts, start);
        vector_each (member, group) {
            vector_push(opened, event_copy(&packer->packing->events->items[*member]));
            vector_last(opened)->group = group == packer->groups.items ? 0 : start + 1;
        }
    }
}

bool pack_metric_events(const struct event_packing *packing, metric_list *metrics,
                        event_list *opened, struct error *error)
{
    struct packer packer = {.packing = packing};
    AUTO_VECTOR id_vector starts = {0};
    size_t steps_seen = 0;

    vector_resize(&packer.groups, UNGROUPED + 1);
    vector_each (metric, metrics)
        place_metric(&packer, &metric->steps);
    list_groups(&packer, opened, &starts);
    vector_each (metric, metrics) {
        vector_each (step, &metric->steps) {
            if (!is_event(step))
                continue;
            uint32_t group = *vector_slot(&packer.group_of_step, steps_seen++);
            step->metric = *vector_slot(&starts, group) +
                           (uint32_t)place_in(&packer.groups.items[group], step->metric);
        }
    }
    vector_each (group, &packer.groups)
        vector_deinit(group);
    vector_deinit(&packer.groups);
    vector_deinit(&packer.group_of_step);
    return opened->count <= MAX_EVENTS ||
           fail(error, "those metrics need %zu events, and at most %d are counted at once",
                opened->count, MAX_EVENTS);
}
