#include "analysis/selection.h"

#include "analysis/names.h"
#include "base/number_list.h"
#include "base/order.h"
#include "base/text.h"
#include "profile/limits.h"

#include <inttypes.h>
#include <regex.h>
#include <strings.h>
#include <sys/param.h>

#define FREE_STEPS ((size_t)1 << 22)
#define STEPS_A_NODE 32
#define MAX_STEPS ((size_t)1 << 27)
#define ROLE_BIT(role) (1U << (role))
/* The recorder enters the time that no sample stands for at least this often. */
#define SETTLEMENT_PERIOD_US 250000

void filter_deinit(struct filter *filter)
{
    for (int role = 0; role < PATTERN_ROLE_COUNT; role++)
        vector_deinit(&filter->patterns[role]);
}

bool filter_picks_samples(const struct filter *filter)
{
    return filter->threads || filter->processes || filter->ranks || filter->from || filter->to;
}

static bool compile(regex_t *regex, const char *pattern, struct error *error)
{
    int failure = regcomp(regex, pattern, REG_EXTENDED | REG_NOSUB);
    char cause[128];

    if (!failure)
        return true;
    regerror(failure, regex, cause, sizeof cause);
    return fail(error, "'%s' is not a regular expression: %s", pattern, cause);
}

bool filter_check_pattern(const char *pattern, struct error *error)
{
    regex_t regex;

    if (!compile(&regex, pattern, error))
        return false;
    regfree(&regex);
    return true;
}

static bool matches(const regex_t *regex, const char *text)
{
    return regexec(regex, text, 0, NULL, 0) == 0;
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

    if (level == LEVEL_THREAD)
        return (struct task_facts){thread->tid, profile_text(profile, thread->name),
                                   profile_text(profile, thread->name)};
    if (level == LEVEL_PROCESS)
        return (struct task_facts){process->pid, profile_text(profile, process->name),
                                   process_label(profile, thread->process)};
    return (struct task_facts){index && (run->flags & RUN_HAS_RANK) ? run->rank : UINT32_MAX, "",
                               ""};
}

/* A selector is a list of IDs, a whole name, or else a regular expression. */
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
    regex_t regex;

    if (!selector)
        return true;
    for (uint32_t i = 0; i < profile->threads.count; i++)
        is_name |= strcmp(facts_of(profile, i, level).name, selector) == 0;
    bool is_pattern =
        !is_list && !is_name && level != LEVEL_RANK && compile(&regex, selector, error);
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        struct task_facts facts = facts_of(profile, i, level);
        bool is_match =
            is_list ? number_list_contains(&ids, facts.id) : strcmp(facts.name, selector) == 0;
        is_match |= is_pattern && (matches(&regex, facts.name) || matches(&regex, facts.text));
        selection->thread_is_kept[i] &= is_match;
        any_match |= is_match;
    }
    if (is_pattern)
        regfree(&regex);
    return any_match || fail(error, "no %s matches '%s'; `sonde report %s` lists them",
                             nouns[level], selector, listings[level]);
}

/* A pattern may fit the full name or the short one that reports show. */
static bool mark_functions(const struct profile *profile, const struct filter *filter,
                           uint8_t *roles, struct error *error)
{
    for (int role = 0; role < PATTERN_ROLE_COUNT; role++) {
        vector_each (pattern, &filter->patterns[role]) {
            regex_t regex;
            if (!compile(&regex, *pattern, error))
                return false;
            for (uint32_t i = 1; i < profile->functions.count; i++) {
                const char *name = profile_text(profile, profile->functions.items[i].name);
                AUTO_FREE char *label = function_label(profile, i, false);
                if (!strcmp(name, *pattern) || matches(&regex, name) || matches(&regex, label))
                    roles[i] |= ROLE_BIT(role);
            }
            regfree(&regex);
        }
    }
    return true;
}

/* A loop is shown as a function of its own, below the frame that it is written in. */
struct loop_step {
    uint32_t frame;
    size_t inline_depth;
};

static struct loop_step *make_loop_steps(struct profile *profile)
{
    struct loop_step *steps = allocate(profile->loops.count, sizeof *steps);
    AUTO_FREE uint32_t *inline_depths = profile_inline_depths(profile);

    for (uint32_t id = 1; id < profile->loops.count; id++) {
        struct loop loop = profile->loops.items[id];
        struct frame place = profile->frames.items[loop.frame];
        if (!loop.frame)
            continue;
        AUTO_FREE char *holder = function_label(profile, place.function, false);
        AUTO_FREE char *name =
            place.line ? format_text("loop in %s at %s:%u", holder,
                                     base_name(profile_text(profile, place.file)), place.line)
                       : format_text("loop in %s at 0x%" PRIx64, holder, loop.address);
        struct function function = {profile_string(profile, name),
                                    profile->functions.items[place.function].module, place.file,
                                    place.line, 0};
        steps[id].frame = profile_frame(profile, (struct frame){profile_function(profile, function),
                                                                place.file, place.line, 0});
        steps[id].inline_depth = inline_depths[loop.frame];
    }
    return steps;
}

struct spreader {
    struct selection *selection;
    const struct filter *filter;
    const uint8_t *function_roles;
    const struct loop_step *loop_steps; /* NULL without loops */
    id_vector chain;
    id_vector loops;
};

static void add_step(struct spreader *spreader, uint32_t frame, uint32_t location, uint32_t *step,
                     uint8_t *roles)
{
    const struct frame *row = &spreader->selection->profile->frames.items[frame];
    uint8_t own = spreader->function_roles[row->function];

    if (!(own & ROLE_BIT(PATTERN_HIDE)) && !(*roles & ROLE_BIT(PATTERN_COLLAPSE)))
        *step = vector_push(&spreader->selection->steps,
                            {*step, frame, location, row->inlined_into != 0});
    *roles |= own;
}

/* Adds the steps of one machine frame below `*step`. `*roles` gathers the patterns met since the
 * root. */
static void spread(struct spreader *spreader, uint32_t location, uint32_t *step, uint8_t *roles)
{
    const struct profile *profile = spreader->selection->profile;
    const struct frame *frames = profile->frames.items;
    const struct loop *loops = profile->loops.items;

    spreader->chain.count = 0;
    for (uint32_t frame = profile_frame_of(profile, location); frame;
         frame = frames[frame].inlined_into) {
        if (!spreader->filter->without_inlines || !frames[frame].inlined_into)
            vector_push(&spreader->chain, frame);
    }
    spreader->loops.count = 0;
    for (uint32_t loop = spreader->loop_steps ? profile_loop_of(profile, location) : 0;
         loops[loop].frame; loop = loops[loop].parent)
        vector_push(&spreader->loops, loop);
    for (size_t depth = 1; depth <= spreader->chain.count; depth++) {
        add_step(spreader, spreader->chain.items[spreader->chain.count - depth], location, step,
                 roles);
        for (; spreader->loops.count; spreader->loops.count--) {
            const struct loop_step *loop = &spreader->loop_steps[*vector_last(&spreader->loops)];
            if (loop->inline_depth > depth && depth < spreader->chain.count)
                break;
            add_step(spreader, loop->frame, location, step, roles);
        }
    }
}

/* Long chains of inlined functions on many stacks would let a small file fill the memory. */
static bool check_step_count(const struct profile *profile, const struct filter *filter,
                             struct error *error)
{
    AUTO_FREE uint32_t *depths = profile_inline_depths(profile);
    size_t most = MIN(FREE_STEPS + STEPS_A_NODE * profile->nodes.count, MAX_STEPS);
    size_t count = 0;

    vector_each (node, &profile->nodes)
        count += filter->without_inlines ? 1 : depths[profile_frame_of(profile, node->location)];
    return count <= most ||
           fail(error, "the profile's stacks have over %zu distinct frames; try --no-inline", most);
}

/* The live view shows one interval, which has few of all the stacks that were ever seen. */
static bool *find_used_stacks(const struct profile *profile)
{
    bool *is_used = allocate(profile->nodes.count, sizeof *is_used);

    vector_each (sample, &profile->samples)
        is_used[sample->stack] = true;
    for (size_t id = profile->nodes.count; id-- > 1;)
        is_used[profile->nodes.items[id].parent] |= is_used[id];
    return is_used;
}

static bool build_steps(struct selection *selection, const struct filter *filter,
                        struct error *error)
{
    struct profile *profile = selection->profile;
    AUTO_FREE struct loop_step *loop_steps = filter->with_loops ? make_loop_steps(profile) : NULL;
    AUTO_FREE uint8_t *function_roles = allocate(profile->functions.count, 1);
    AUTO_FREE uint8_t *roles = allocate(profile->nodes.count, 1);
    AUTO_FREE bool *is_used = find_used_stacks(profile);
    struct spreader spreader = {selection, filter, function_roles, loop_steps, {0}, {0}};

    if (!mark_functions(profile, filter, function_roles, error))
        return false;
    selection->step_of_stack = allocate(profile->nodes.count, sizeof *selection->step_of_stack);
    vector_resize(&selection->steps, 1);
    for (uint32_t id = 1; id < profile->nodes.count; id++) {
        struct node node = profile->nodes.items[id];
        if (!is_used[id])
            continue;
        selection->step_of_stack[id] = selection->step_of_stack[node.parent];
        roles[id] = roles[node.parent];
        spread(&spreader, node.location, &selection->step_of_stack[id], &roles[id]);
    }
    vector_deinit(&spreader.chain);
    vector_deinit(&spreader.loops);

    /* A stack with every frame hidden still has its cost. */
    struct function hidden = {.name = profile_string(profile, filter->patterns[PATTERN_HIDE].count
                                                                  ? "[hidden]"
                                                                  : "[unknown]")};
    uint32_t frame =
        profile_frame(profile, (struct frame){.function = profile_function(profile, hidden)});
    uint32_t nowhere = vector_push(&selection->steps, {.frame = frame});
    for (uint32_t id = 0; id < profile->nodes.count; id++) {
        bool lacks_focus =
            filter->patterns[PATTERN_FOCUS].count && !(roles[id] & ROLE_BIT(PATTERN_FOCUS));
        if (lacks_focus || (roles[id] & ROLE_BIT(PATTERN_IGNORE)))
            selection->step_of_stack[id] = DROPPED_STACK;
        else if (!selection->step_of_stack[id])
            selection->step_of_stack[id] = nowhere;
    }
    return true;
}

static void align_clocks(struct selection *selection)
{
    const struct profile *profile = selection->profile;
    uint64_t earliest = UINT64_MAX;

    vector_each (run, &profile->runs) {
        if (run->flags & RUN_HAS_RANK)
            earliest = MIN(earliest, run->started);
    }
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct run *run = run_of_thread(profile, i);
        selection->thread_time_offset[i] = run->flags & RUN_HAS_RANK ? run->started - earliest : 0;
    }
}

/* Orders by thread and then by millisecond. */
static uint64_t settlement_key(const struct sample *sample)
{
    return pair_key(sample->thread, (uint32_t)MIN(sample->time / 1000, UINT32_MAX));
}

static void find_settlements(struct selection *selection)
{
    const struct profile *profile = selection->profile;

    selection->stack_is_accounted = allocate(profile->nodes.count, sizeof(bool));
    for (uint32_t id = 1; id < profile->nodes.count; id++)
        selection->stack_is_accounted[id] = stack_is_marker(profile, id, MARKER_KERNEL) ||
                                            stack_is_marker(profile, id, MARKER_LOST) ||
                                            stack_is_marker(profile, id, MARKER_UNSAMPLED);
    vector_each (sample, &profile->samples) {
        if (sample_is_accounted(selection, sample))
            vector_push(&selection->settlements, settlement_key(sample));
    }
    vector_sort_by_key(&selection->settlements);
}

static uint64_t time_since_settlement(const struct selection *selection,
                                      const struct sample *sample)
{
    uint64_t key = settlement_key(sample);
    const uint64_t *last = key ? vector_floor(&selection->settlements, key - 1) : NULL;

    /* Time that no thread is known to have used is entered once, at the end of the run. */
    if (!sample->thread)
        return sample->time;
    if (!last || *last >> 32 != sample->thread)
        return SETTLEMENT_PERIOD_US;
    return MIN((key - *last) * 1000, SETTLEMENT_PERIOD_US);
}

struct span sample_span(const struct selection *selection, const struct sample *sample)
{
    const struct profile *profile = selection->profile;
    uint64_t age_us =
        sample->time - MIN(profile->threads.items[sample->thread].start, sample->time);
    uint64_t end_us = selection_time(selection, sample);
    uint64_t length_us = selection->metric_takes_time[sample->metric] ? sample->weight : 0;

    if (length_us && sample_is_accounted(selection, sample))
        length_us = MAX(length_us, MIN(time_since_settlement(selection, sample), age_us));
    /* A wait may have begun under the thread's earlier name, but not before the thread did. */
    length_us = MIN(length_us, thread_was_renamed(profile, sample->thread) ? sample->time : age_us);
    return (struct span){.begin_us = end_us - MIN(length_us, end_us), .end_us = end_us};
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

    return weight_before(sample->weight, span, end_us) -
           weight_before(sample->weight, span, begin_us);
}

bool selection_init(struct selection *selection, struct profile *profile,
                    const struct filter *filter, struct error *error)
{
    size_t thread_count = profile->threads.count;

    *selection = (struct selection){
        .profile = profile,
        .is_partial = filter_picks_samples(filter) || filter->patterns[PATTERN_FOCUS].count ||
                      filter->patterns[PATTERN_IGNORE].count,
        .has_time_filter = filter->from || filter->to,
        .kept_span = {.begin_us = filter->from, .end_us = filter->to ? filter->to : UINT64_MAX},
        .metric_takes_time = allocate(profile->metrics.count, sizeof(bool)),
        .thread_is_kept = allocate(thread_count, sizeof(bool)),
        .thread_time_offset = allocate(thread_count, sizeof(uint64_t)),
    };
    memset(selection->thread_is_kept, true, thread_count);
    for (uint32_t metric = 0; metric < profile->metrics.count; metric++)
        selection->metric_takes_time[metric] = metric_is_time(profile, metric);
    align_clocks(selection);
    find_settlements(selection);
    return find_metric(profile, filter->metric, &selection->metric, error) &&
           keep_tasks(selection, filter->threads, LEVEL_THREAD, error) &&
           keep_tasks(selection, filter->processes, LEVEL_PROCESS, error) &&
           keep_tasks(selection, filter->ranks, LEVEL_RANK, error) &&
           check_step_count(profile, filter, error) && build_steps(selection, filter, error);
}

void selection_deinit(struct selection *selection)
{
    free(selection->thread_is_kept);
    free(selection->thread_time_offset);
    free(selection->metric_takes_time);
    free(selection->stack_is_accounted);
    vector_deinit(&selection->settlements);
    free(selection->step_of_stack);
    vector_deinit(&selection->steps);
    *selection = (struct selection){0};
}
