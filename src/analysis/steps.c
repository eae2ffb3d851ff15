#include "analysis/steps.h"

#include "analysis/interpreter.h"
#include "analysis/names.h"
#include "analysis/pattern.h"
#include "base/text.h"
#include "profile/limits.h"

#include <inttypes.h>
#include <sys/param.h>

/* Any profile may have the first number of steps, and a larger one so many more for each node. */
#define FREE_STEPS ((size_t)1 << 22)
#define STEPS_A_NODE 32
#define MAX_STEPS ((size_t)1 << 27)
#define ROLE_BIT(role) (1U << (role))

static bool matches_label(const struct pattern *pattern, const char *label)
{
    AUTO_FREE char *plain = strchr(label, '<') ? without_template_marks(label) : NULL;

    return pattern_matches(pattern, label) || (plain && pattern_matches(pattern, plain));
}

/* A pattern may fit the full name or the short one that reports show. One that says what to keep
 * may also be a path, to tell a project's own code from its libraries'. Tells whether it fits any.
 */
static bool mark_matches(const struct profile *profile, char *const *labels, const char *text,
                         enum pattern_role role, uint8_t *roles)
{
    const struct function *functions = profile->functions.items;
    bool may_be_path = role == PATTERN_KEEP && strchr(text, '/');
    bool is_name = false;
    bool fits_any = false;
    CLEANUP(pattern_deinit) struct pattern pattern;

    for (uint32_t i = 1; i < profile->functions.count && !is_name; i++)
        is_name =
            !strcmp(labels[i], text) || !strcmp(profile_text(profile, functions[i].name), text);
    pattern_init(&pattern, text, is_name);
    for (uint32_t i = 1; i < profile->functions.count; i++) {
        const char *name = profile_text(profile, functions[i].name);
        if (pattern_matches(&pattern, name) ||
            (strcmp(labels[i], name) != 0 && matches_label(&pattern, labels[i])) ||
            (may_be_path && pattern_matches(&pattern, profile_text(profile, functions[i].file)))) {
            roles[i] |= ROLE_BIT(role);
            fits_any = true;
        }
    }
    return fits_any;
}

static void mark_functions(struct selection *selection, const struct filter *filter, uint8_t *roles)
{
    const struct profile *profile = selection->profile;
    AUTO_VECTOR VECTOR(char *) labels = {0};

    for (enum pattern_role role = 0; role < PATTERN_ROLE_COUNT; role++) {
        vector_each (text, &filter->patterns[role]) {
            while (labels.count < profile->functions.count) {
                char *label = function_label(profile, labels.count, false);
                vector_push(&labels, label);
            }
            if (!mark_matches(profile, labels.items, *text, role, roles))
                selection->unmatched_pattern = *text;
        }
    }
    vector_each (label, &labels)
        free(*label);
}

/* A loop is shown as a function of its own, below the frame that it is written in. */
struct loop_step {
    uint32_t frame;
    size_t inline_depth;
};

uint32_t loop_as_function(struct profile *profile, struct loop loop)
{
    struct frame place = profile->frames.items[loop.frame];
    AUTO_FREE char *holder = function_label(profile, place.function, false);
    AUTO_FREE char *name =
        place.line ? format_text("loop in %s at %s:%u", holder,
                                 base_name(profile_text(profile, place.file)), place.line)
                   : format_text("loop in %s at 0x%" PRIx64, holder, loop.address);
    struct function function = {.name = profile_string(profile, name),
                                .module = profile->functions.items[place.function].module,
                                .file = place.file,
                                .line = place.line,
                                .kind = FUNCTION_LOOP};

    return profile_function(profile, function);
}

static struct loop_step *make_loop_steps(struct profile *profile)
{
    struct loop_step *steps = allocate(profile->loops.count, sizeof *steps);
    AUTO_FREE uint32_t *inline_depths = profile_inline_depths(profile);

    for (uint32_t id = 1; id < profile->loops.count; id++) {
        struct loop loop = profile->loops.items[id];
        struct frame place = profile->frames.items[loop.frame];
        if (!loop.frame)
            continue;
        steps[id].frame =
            profile_frame(profile, (struct frame){.function = loop_as_function(profile, loop),
                                                  .file = place.file,
                                                  .line = place.line});
        steps[id].inline_depth = inline_depths[loop.frame];
    }
    return steps;
}

struct step_builder {
    struct selection *selection;
    const struct filter *filter;
    const uint8_t *function_roles;
    const struct loop_step *loop_steps; /* NULL without loops */
    /* The frames and loops at the location at hand, innermost first. */
    id_vector chain;
    id_vector loops;
};

static bool is_shown(const struct step_builder *builder, uint32_t function_id,
                     uint8_t callers_roles)
{
    const struct function *function = &builder->selection->profile->functions.items[function_id];
    const struct filter *filter = builder->filter;
    uint8_t own = builder->function_roles[function_id];

    if (own & ROLE_BIT(PATTERN_HIDE))
        return false;
    if (function->kind == FUNCTION_IO_FILE)
        return filter->io_files != IO_FILES_HIDDEN;
    if (filter->io_files == IO_FILES_ALONE)
        return function_is_marker(function, MARKER_UNSEEN_IO);
    return !(callers_roles & ROLE_BIT(PATTERN_COLLAPSE)) &&
           (!filter->patterns[PATTERN_KEEP].count || (own & ROLE_BIT(PATTERN_KEEP)));
}

static void add_step(struct step_builder *builder, uint32_t frame, uint32_t location,
                     uint32_t *step, uint8_t *roles)
{
    const struct frame *row = &builder->selection->profile->frames.items[frame];

    if (is_shown(builder, row->function, *roles))
        *step = vector_push(&builder->selection->steps, {.parent = *step,
                                                         .frame = frame,
                                                         .location = location,
                                                         .is_inlined = row->inlined_into != 0});
    *roles |= builder->function_roles[row->function];
}

/* GCC splits some functions and inlines the part again. In the C library that part has an internal
 * name, so `read` seems to call `__libc_read`. This gives the one frame that both stand for, or
 * zero if they are two functions. */
static uint32_t join_aliases(struct profile *profile, uint32_t outer_id, uint32_t inner_id)
{
    struct frame outer = profile->frames.items[outer_id];
    struct frame inner = profile->frames.items[inner_id];
    const struct function *holder = &profile->functions.items[outer.function];
    const struct function *part = &profile->functions.items[inner.function];

    if (profile->modules.items[holder->module].role != ROLE_LIBC || !holder->line ||
        part->file != holder->file || part->line != holder->line || outer.line != holder->line)
        return 0;
    return profile_frame(
        profile,
        (struct frame){.function = outer.function, .file = inner.file, .line = inner.line});
}

/* Adds the steps of one machine frame below `*step`. `*roles` gathers the patterns met since the
 * root. */
static void add_location(struct step_builder *builder, uint32_t location, uint32_t *step,
                         uint8_t *roles)
{
    const struct profile *profile = builder->selection->profile;
    const struct frame *frames = profile->frames.items;
    const struct loop *loops = profile->loops.items;

    builder->chain.count = 0;
    for (uint32_t frame = profile_frame_of(profile, location); frame;
         frame = frames[frame].inlined_into) {
        if (!builder->filter->without_inlines || !frames[frame].inlined_into)
            vector_push(&builder->chain, frame);
    }
    builder->loops.count = 0;
    for (uint32_t loop = builder->loop_steps ? profile_loop_of(profile, location) : 0;
         loops[loop].frame; loop = loops[loop].parent)
        vector_push(&builder->loops, loop);
    uint32_t *outermost = builder->chain.count > 1 ? vector_last(&builder->chain) : NULL;
    uint32_t joined =
        outermost ? join_aliases(builder->selection->profile, *outermost, outermost[-1]) : 0;
    if (joined)
        outermost[-1] = joined;
    for (size_t depth = joined ? 2 : 1; depth <= builder->chain.count; depth++) {
        add_step(builder, builder->chain.items[builder->chain.count - depth], location, step,
                 roles);
        for (; builder->loops.count; builder->loops.count--) {
            const struct loop_step *loop = &builder->loop_steps[*vector_last(&builder->loops)];
            if (loop->inline_depth > depth && depth < builder->chain.count)
                break;
            add_step(builder, loop->frame, location, step, roles);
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

bool build_steps(struct selection *selection, const struct filter *filter, struct error *error)
{
    struct profile *profile = selection->profile;

    if (!check_step_count(profile, filter, error))
        return false;
    AUTO_FREE struct loop_step *loop_steps = filter->with_loops ? make_loop_steps(profile) : NULL;
    AUTO_FREE uint8_t *function_roles = allocate(profile->functions.count, 1);
    AUTO_FREE uint8_t *roles = allocate(profile->nodes.count, 1);
    AUTO_FREE bool *is_used = find_used_stacks(profile);
    struct step_builder builder = {.selection = selection,
                                   .filter = filter,
                                   .function_roles = function_roles,
                                   .loop_steps = loop_steps};
    mark_functions(selection, filter, function_roles);
    selection->step_of_stack = allocate(profile->nodes.count, sizeof *selection->step_of_stack);
    vector_resize(&selection->steps, 1);
    for (uint32_t id = 1; id < profile->nodes.count; id++) {
        struct node node = profile->nodes.items[id];
        if (!is_used[id])
            continue;
        selection->step_of_stack[id] = selection->step_of_stack[node.parent];
        roles[id] = roles[node.parent];
        add_location(&builder, node.location, &selection->step_of_stack[id], &roles[id]);
    }
    vector_deinit(&builder.chain);
    vector_deinit(&builder.loops);
    if (!filter->with_interpreter && !filter->patterns[PATTERN_KEEP].count)
        hide_interpreter(selection);

    /* A stack with every frame hidden still has its cost. */
    bool hides = filter->patterns[PATTERN_HIDE].count || filter->patterns[PATTERN_KEEP].count;
    const char *name = filter->io_files == IO_FILES_ALONE ? "[no file]"
                       : hides                            ? "[hidden]"
                                                          : "[unknown]";
    struct function hidden = {.name = profile_string(profile, name)};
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
