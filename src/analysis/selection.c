#include "analysis/selection.h"

#include "analysis/heap.h"
#include "analysis/io_metrics.h"
#include "analysis/pattern.h"
#include "analysis/steps.h"
#include "analysis/usage.h"
#include "base/number_list.h"
#include "base/text.h"

#include <strings.h>
#include <sys/param.h>

void filter_deinit(struct filter *filter)
{
    for (int role = 0; role < PATTERN_ROLE_COUNT; role++)
        vector_deinit(&filter->patterns[role]);
}

bool filter_picks_samples(const struct filter *filter)
{
    return filter->threads || filter->processes || filter->ranks || filter->from_us ||
           filter->to_us;
}

bool find_metric(const struct profile *profile, const char *name, uint32_t *metric,
                 struct error *error)
{
    AUTO_VECTOR char_vector known = {0};

    for (*metric = 0; *metric < profile->metrics.count; ++*metric) {
        const char *candidate = profile_text(profile, profile->metrics.items[*metric].name);
        if (!name || strcasecmp(candidate, name) == 0)
            return true;
        text_format(&known, "%s%s", *metric ? ", " : "", candidate);
    }
    return fail(error, "the profile has no metric '%s'; it has %s", name, known.items);
}

bool is_of_heap_or_io(const struct profile *profile, uint32_t metric)
{
    return heap_measure_of(profile, metric) != NOT_OF_HEAP || io_metric_label(profile, metric);
}

bool find_metric_of_bytes(const struct profile *profile, uint32_t *metric)
{
    return find_heap_metric(profile, HEAP_PEAK_BYTES, metric) ||
           find_largest_io_metric(profile, metric);
}

const char *process_label(const struct profile *profile, uint32_t index)
{
    const struct process *process = &profile->processes.items[index];

    return index ? profile_text(profile, process->command ? process->command : process->name)
                 : "[unattributed]";
}

/* What a selector is compared with: an ID, a name, and a longer text. */
struct task_facts {
    uint32_t id;
    const char *name;
    const char *text;
};

enum task_level {
    LEVEL_THREAD,
    LEVEL_PROCESS,
    LEVEL_RANK
};

static struct task_facts facts_of(const struct profile *profile, uint32_t index,
                                  enum task_level level)
{
    const struct thread *thread = &profile->threads.items[index];
    const struct process *process = &profile->processes.items[thread->process];
    const struct run *run = run_of_thread(profile, index);
    const char *name = profile_text(profile, thread->name);

    if (level == LEVEL_THREAD)
        return (struct task_facts){.id = thread->tid, .name = name, .text = name};
    if (level == LEVEL_PROCESS)
        return (struct task_facts){.id = process->pid,
                                   .name = profile_text(profile, process->name),
                                   .text = process_label(profile, thread->process)};
    bool has_rank = index && (run->flags & RUN_HAS_RANK);
    return (struct task_facts){.id = has_rank ? run->rank : UINT32_MAX, .name = "", .text = ""};
}

static bool keep_tasks(struct selection *selection, const char *selector, enum task_level level,
                       struct error *error)
{
    static const char *const nouns[] = {"thread", "process", "rank"};
    static const char *const listings[] = {"--by thread", "--by process", "--view ranks"};
    const struct profile *profile = selection->profile;
    AUTO_VECTOR number_list ids = {0};
    bool is_list = selector && number_list_parse(selector, &ids);
    bool is_name = false;
    bool any_match = false;

    if (!selector)
        return true;
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        struct task_facts facts = facts_of(profile, i, level);
        is_name |= !strcmp(facts.name, selector) || !strcmp(facts.text, selector);
    }
    CLEANUP(pattern_deinit) struct pattern pattern;
    pattern_init(&pattern, selector, false);
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        struct task_facts facts = facts_of(profile, i, level);
        bool is_match = is_list   ? number_list_contains(&ids, facts.id)
                        : is_name ? !strcmp(facts.name, selector) || !strcmp(facts.text, selector)
                                  : level != LEVEL_RANK && (pattern_matches(&pattern, facts.name) ||
                                                            pattern_matches(&pattern, facts.text));
        selection->thread_is_kept[i] &= is_match;
        any_match |= is_match;
    }
    return any_match || fail(error, "no %s matches '%s'; `sonde report %s` lists them",
                             nouns[level], selector, listings[level]);
}

static void align_clocks(struct selection *selection)
{
    const struct profile *profile = selection->profile;
    AUTO_FREE uint64_t *offsets_us = run_offsets_us(profile);

    for (uint32_t i = 0; i < profile->threads.count; i++)
        selection->clock_offsets_us[i] =
            offsets_us[run_of_thread(profile, i) - profile->runs.items];
}

struct span sample_span(const struct selection *selection, const struct sample *sample)
{
    const struct profile *profile = selection->profile;
    uint64_t age_us =
        sample->time_us - MIN(profile->threads.items[sample->thread].start_us, sample->time_us);
    uint64_t end_us = selection_time(selection, sample);
    uint64_t length_us = sample->thread || sample->quality != QUALITY_NOT_A_SAMPLE
                             ? sample->weight
                             : sample->time_us;

    if (!metric_is_time(profile, sample->metric) ||
        profile->metrics.items[sample->metric].combining == COMBINING_INFERRED)
        length_us = 0;
    /* A wait may have begun under the thread's earlier name, but not before the thread did. */
    length_us =
        MIN(length_us, thread_was_renamed(profile, sample->thread) ? sample->time_us : age_us);
    return (struct span){.begin_us = end_us - MIN(length_us, end_us), .end_us = end_us};
}

static bool check_time_filter(const struct selection *selection, struct error *error)
{
    const struct profile *profile = selection->profile;
    const struct metric *metric = &profile->metrics.items[selection->metric];

    return !selection->has_time_filter || !metric_is_timeless(profile, selection->metric) ||
           fail(error, "%s %s, so --time cannot divide it", profile_text(profile, metric->name),
                metric->combining == COMBINING_UNTIMED ? "was stored without times"
                                                       : "is an amount held at one moment");
}

static uint64_t weight_before(uint64_t weight, struct span span, uint64_t time_us)
{
    if (time_us <= span.begin_us)
        return 0;
    if (time_us >= span.end_us)
        return weight;
    return (uint64_t)((__uint128_t)weight * (time_us - span.begin_us) /
                      (span.end_us - span.begin_us));
}

uint64_t sample_weight_in(const struct selection *selection, const struct sample *sample,
                          struct span part)
{
    struct span span = sample_span(selection, sample);
    uint64_t begin_us = MAX(part.begin_us, selection->kept_span.begin_us);
    uint64_t end_us = MAX(MIN(part.end_us, selection->kept_span.end_us), begin_us);

    if (selection->has_time_filter && metric_is_timeless(selection->profile, sample->metric))
        return 0;
    return weight_before(sample->weight, span, end_us) -
           weight_before(sample->weight, span, begin_us);
}

static bool choose_metric(struct selection *selection, const struct filter *filter,
                          struct error *error)
{
    if (filter->io_files && !find_largest_io_metric(selection->profile, &selection->metric))
        return fail(error, "the profile has no reads and writes by file; record with --io");
    return (filter->io_files && !filter->metric) ||
           find_metric(selection->profile, filter->metric, &selection->metric, error);
}

bool selection_init(struct selection *selection, struct profile *profile,
                    const struct filter *filter, struct error *error)
{
    size_t thread_count = profile->threads.count;

    *selection = (struct selection){
        .profile = profile,
        .is_partial = filter_picks_samples(filter) || filter->patterns[PATTERN_FOCUS].count ||
                      filter->patterns[PATTERN_IGNORE].count,
        .has_time_filter = filter->from_us || filter->to_us,
        .kept_span = {.begin_us = filter->from_us,
                      .end_us = filter->to_us ? filter->to_us : UINT64_MAX},
        .thread_is_kept = allocate(thread_count, sizeof(bool)),
        .clock_offsets_us = allocate(thread_count, sizeof(uint64_t)),
    };
    memset(selection->thread_is_kept, true, thread_count);
    align_clocks(selection);
    if (!choose_metric(selection, filter, error) || !check_time_filter(selection, error) ||
        !keep_tasks(selection, filter->processes, LEVEL_PROCESS, error) ||
        !keep_tasks(selection, filter->ranks, LEVEL_RANK, error))
        return false;
    derive_heap_samples(selection);
    return keep_tasks(selection, filter->threads, LEVEL_THREAD, error) &&
           build_steps(selection, filter, error);
}

void selection_deinit(struct selection *selection)
{
    free(selection->thread_is_kept);
    free(selection->clock_offsets_us);
    free(selection->heap_peaks_us);
    free(selection->step_of_stack);
    vector_deinit(&selection->steps);
    *selection = (struct selection){0};
}
