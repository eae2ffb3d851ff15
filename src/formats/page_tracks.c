/* The page's tracks: its threads, processes, commands or ranks, or the sides of a comparison. */
#include "analysis/census.h"
#include "analysis/scope_label.h"
#include "base/order.h"
#include "base/text.h"
#include "formats/page.h"

#include <sys/param.h>

struct track_list {
    const struct selection *selection;
    unsigned grouping;
    struct census census;
    json_t *labels;
    json_t *facts;
    struct map keys;
};

static void add_plain_track(struct track_list *list, const char *label, const char *key)
{
    json_array_append_new(list->labels, json_string(label));
    json_array_append_new(list->facts, json_pack("{s:s, s:s, s:b, s:n}", "key", key, "group", "",
                                                 "isTask", false, "rank"));
}

static char *group_label(const struct track_list *list, uint32_t thread)
{
    const struct profile *profile = list->selection->profile;
    const struct run *run = run_of_thread(profile, thread);
    uint32_t process = profile->threads.items[thread].process;

    if (list->census.ranks > 1 && (run->flags & RUN_HAS_RANK) &&
        (list->grouping & (BY_THREAD | BY_PROCESS)))
        return format_text("rank %u", run->rank);
    if (list->census.processes > 1 && (list->grouping & BY_THREAD))
        return format_text("%u %.80s", profile->processes.items[process].pid,
                           process_label(profile, process));
    return copy_text("");
}

static void add_task_track(struct track_list *list, uint32_t thread)
{
    const struct profile *profile = list->selection->profile;
    const struct thread *row = &profile->threads.items[thread];
    const struct run *run = run_of_thread(profile, thread);
    AUTO_FREE char *name =
        task_name(&(struct tree){.selection = list->selection, .grouping = list->grouping},
                  &(struct scope){.task = thread + 1});
    uint32_t id =
        list->grouping & BY_THREAD ? row->tid : profile->processes.items[row->process].pid;
    bool shows_id = id && (list->grouping & (BY_THREAD | BY_PROCESS));
    bool has_rank = (run->flags & RUN_HAS_RANK) && !(list->grouping & BY_COMMAND);
    AUTO_FREE char *label = shows_id ? format_text("%u %.80s", id, name) : copy_text(name);
    AUTO_FREE char *group = group_label(list, thread);
    AUTO_FREE char *key = format_text("%u", list->grouping & BY_RANK ? run->rank : id);

    json_array_append_new(list->labels, json_text(label));
    json_array_append_new(list->facts, json_pack("{s:o, s:o, s:b, s:o}", "key",
                                                 page_unique_key(&list->keys, key), "group",
                                                 json_text(group), "isTask", true, "rank",
                                                 has_rank ? json_count(run->rank) : json_null()));
}

/* For each thread, the row that stands for its track. A renamed thread has one, by its last name.
 */
static uint32_t *group_into_tracks(const struct profile *profile, unsigned grouping)
{
    uint32_t *groups = group_threads(profile, grouping);

    for (uint32_t id = 0; id < profile->threads.count; id++)
        groups[id] = grouping & BY_THREAD ? id : groups[id] - 1;
    for (uint32_t id = profile->threads.count - 1; id && (grouping & BY_THREAD); id--) {
        if (thread_was_renamed(profile, id))
            groups[profile->threads.items[id].continues] = groups[id];
    }
    return groups;
}

/* Gives each thread's track. Groups with no cost get none. */
static uint32_t *make_tracks(struct track_list *list)
{
    const struct profile *profile = list->selection->profile;
    AUTO_FREE uint32_t *groups = group_into_tracks(profile, list->grouping);
    AUTO_FREE bool *needs_track = allocate(profile->threads.count, sizeof *needs_track);
    uint32_t *tracks = allocate(profile->threads.count, sizeof *tracks);

    vector_each (sample, &profile->samples)
        needs_track[groups[sample->thread]] |=
            selection_step(list->selection, sample) != DROPPED_STACK;
    for (uint32_t thread = 0; thread < profile->threads.count; thread++) {
        uint32_t group = groups[thread];
        size_t count = json_array_size(list->labels);
        if (needs_track[group]) {
            needs_track[group] = false;
            tracks[group] = MIN(count, MOST_PAGE_TRACKS - 1);
            if (!group)
                add_plain_track(list, process_label(profile, 0), "none");
            else if (count < MOST_PAGE_TRACKS - 1)
                add_task_track(list, group);
            else if (count < MOST_PAGE_TRACKS)
                add_plain_track(list, "all the others", "others");
        }
        tracks[thread] = tracks[group];
    }
    return tracks;
}

/* A rank that has no cost in a function still counts in that function's mean. */
static json_t *kept_ranks(const struct track_list *list)
{
    const struct profile *profile = list->selection->profile;
    AUTO_VECTOR VECTOR(uint64_t) ranks = {0};
    json_t *listed = json_array();

    for (uint32_t thread = 1; thread < profile->threads.count; thread++) {
        const struct run *run = run_of_thread(profile, thread);
        if ((run->flags & RUN_HAS_RANK) && list->selection->thread_is_kept[thread] &&
            !(list->grouping & BY_COMMAND))
            vector_push(&ranks, run->rank);
    }
    vector_sort_by_key(&ranks);
    for (size_t i = 0; i < ranks.count; i++) {
        if (!i || ranks.items[i] != ranks.items[i - 1])
            json_array_append_new(listed, json_count(ranks.items[i]));
    }
    return listed;
}

/* A side's cost is the mean of its runs, and the ranks of a job are one run. */
static json_t *runs_of(const struct page_side *side)
{
    const struct profile *profile = side->selection->profile;

    return json_count(profile->runs.items[0].flags & RUN_HAS_RANK ? 1 : profile->runs.count);
}

uint32_t *page_put_tracks(struct page *page)
{
    const struct selection *selection = page->sides[BEFORE].selection;
    struct track_list list = {.selection = selection,
                              .grouping = page->request->tracks,
                              .census = take_census(selection->profile),
                              .labels = json_array(),
                              .facts = json_array()};
    uint32_t *tracks = NULL;

    if (page_compares(page)) {
        add_plain_track(&list, "before", "before");
        add_plain_track(&list, "after", "after");
    } else {
        tracks = make_tracks(&list);
    }
    json_object_set_new(page->facts, "tracks", list.labels);
    json_object_set_new(page->facts, "trackFacts", list.facts);
    json_object_set_new(page->facts, "ranks", tracks ? kept_ranks(&list) : json_array());
    json_object_set_new(page->facts, "trackKind",
                        json_string(list.grouping & BY_THREAD    ? "threads"
                                    : list.grouping & BY_PROCESS ? "processes"
                                    : list.grouping & BY_RANK    ? "ranks"
                                                                 : "commands"));
    json_object_set_new(
        page->facts, "sideRuns",
        tracks ? json_null()
               : json_pack("[o, o]", runs_of(&page->sides[BEFORE]), runs_of(&page->sides[AFTER])));
    map_deinit(&list.keys);
    return tracks;
}
