/* The three text outputs of FreeBSD's pmcstat. They are of machine frames and count samples,
 * whatever each one weighs. */
#include "analysis/disassembly.h"
#include "analysis/names.h"
#include "base/text.h"
#include "formats/format.h"

#include <inttypes.h>

#define COUNT_WIDTH 12

struct walker {
    const struct selection *selection;
    const struct profile *profile;
    struct safe_strings strings;
    struct map mapping_of; /* by process and module */
};

static struct walker walker_for(const struct selection *selection)
{
    struct walker walker = {.selection = selection,
                            .profile = selection->profile,
                            .strings.profile = selection->profile};

    for (uint32_t id = 1; id < walker.profile->mappings.count; id++)
        map_put(&walker.mapping_of,
                pair_key(walker.profile->mappings.items[id].process,
                         walker.profile->mappings.items[id].module),
                id);
    return walker;
}

static void walker_deinit(struct walker *walker)
{
    safe_strings_deinit(&walker->strings);
    map_deinit(&walker->mapping_of);
}

/* The step itself or its nearest caller that is a machine frame; zero if there is none. */
static uint32_t machine_step(const struct walker *walker, uint32_t step)
{
    const struct step *steps = walker->selection->steps.items;

    while (step && (steps[step].is_inlined || !steps[step].location ||
                    walker->profile->locations.items[steps[step].location].kind == LOCATION_MARKER))
        step = steps[step].parent;
    return step;
}

static uint32_t first_step(const struct walker *walker, const struct sample *sample)
{
    uint32_t step = sample->metric == walker->selection->metric && sample->quality
                        ? selection_step(walker->selection, sample)
                        : DROPPED_STACK;

    return step == DROPPED_STACK ? 0 : machine_step(walker, step);
}

static uint64_t run_time_address(const struct walker *walker, const struct sample *sample,
                                 uint32_t step)
{
    const struct profile *profile = walker->profile;
    const struct location *location =
        &profile->locations.items[walker->selection->steps.items[step].location];
    const struct mapping *mapping = &profile->mappings.items[map_get(
        &walker->mapping_of,
        pair_key(profile->threads.items[sample->thread].process, location->module))];

    return location->address - mapping->link_start + mapping->start;
}

static bool has_symbol(const struct walker *walker, uint32_t step)
{
    return step_function(walker->selection, step)->kind != FUNCTION_UNNAMED;
}

static bool export_stacks(const struct export_request *request, struct error *error)
{
    CLEANUP(walker_deinit) struct walker walker = walker_for(request->selection);

    (void)error;
    vector_each (sample, &walker.profile->samples) {
        uint32_t leaf = first_step(&walker, sample);
        for (uint32_t step = leaf; step;
             step = machine_step(&walker, request->selection->steps.items[step].parent)) {
            const struct frame *frame = step_frame(request->selection, step);
            fprintf(
                request->stream, "0x%" PRIx64 " %s %s:%u\n",
                run_time_address(&walker, sample, step),
                has_symbol(&walker, step)
                    ? safe_string(&walker.strings, step_function(request->selection, step)->name)
                    : "<unknown>",
                frame->file ? safe_string(&walker.strings, frame->file) : "??", frame->line);
        }
        fputs(leaf ? "--\n" : "", request->stream);
    }
    return true;
}

static bool export_leaves(const struct export_request *request, struct error *error)
{
    CLEANUP(walker_deinit) struct walker walker = walker_for(request->selection);
    struct disassembler *disassembler = disassembler_create(walker.profile, request->search);
    size_t left_out = 0;
    size_t written = 0;

    vector_each (sample, &walker.profile->samples) {
        uint32_t step = first_step(&walker, sample);
        struct address_range bounds;
        if (!step || !has_symbol(&walker, step))
            continue;
        if (!disassembler_bounds(disassembler, request->selection->steps.items[step].location,
                                 &bounds, error)) {
            left_out++;
            continue;
        }
        fprintf(request->stream, "0x%" PRIx64 " %s 0x%" PRIx64 " 0x%" PRIx64 "\n",
                run_time_address(&walker, sample, step),
                safe_string(&walker.strings, step_function(request->selection, step)->name),
                bounds.start, bounds.end);
        written++;
    }
    disassembler_destroy(disassembler);
    return written || !left_out ||
           fail(error, "this format needs the bounds of functions, and %s", error->message);
}

static void put_callers(FILE *stream, const struct tree *tree, struct safe_strings *strings)
{
    const struct profile *profile = tree->selection->profile;
    uint32_t last_module = 0;
    size_t depth = 0;

    for (uint32_t node = 0; (node = tree_next(tree, node, true, &depth));) {
        const struct function *function =
            &profile->functions.items[tree_scope(tree, node)->function];
        uint64_t count = tree_total(tree, node);
        uint64_t of_parent = tree_total(tree, tree->nodes.items[node].parent);
        int indent = (int)depth - 1;
        char bracketed[32];
        fputs(depth == 1 && node != tree->nodes.items[0].first_child ? "\n" : "", stream);
        fprintf(stream, count == of_parent ? "%*s100.0%% " : "%*s%05.2f%% ", indent, "",
                100.0 * (double)count / (double)of_parent);
        snprintf(bracketed, sizeof bracketed, " [%" PRIu64 "] ", count);
        fprintf(stream, "%-*s%*s%s", COUNT_WIDTH, bracketed, indent, "",
                safe_string(strings, function->name));
        if (depth == 1 || function->module != last_module)
            fprintf(stream, " @ %s",
                    safe_string(strings, profile->modules.items[function->module].path));
        fputc('\n', stream);
        last_module = function->module;
    }
    fputs(tree->nodes.count > 1 ? "\n" : "", stream);
}

/* The profile as pmcstat would have it: samples of one event that each weigh 1, and no inlined
 * frames. */
static void put_event(const struct export_request *request, struct walker *walker, uint32_t metric)
{
    struct profile counted = *walker->profile;
    struct selection selection = *request->selection;
    AUTO_FREE struct step *steps =
        copy_bytes(selection.steps.items, selection.steps.count * sizeof *steps);
    AUTO_FREE uint32_t *step_of_stack =
        copy_bytes(selection.step_of_stack, counted.nodes.count * sizeof *step_of_stack);
    CLEANUP(tree_deinit) struct tree callees;
    CLEANUP(tree_deinit) struct tree callers;

    for (size_t i = 0; i < selection.steps.count; i++)
        steps[i].parent = machine_step(walker, steps[i].parent);
    for (size_t i = 0; i < counted.nodes.count; i++)
        step_of_stack[i] =
            step_of_stack[i] != DROPPED_STACK && machine_step(walker, step_of_stack[i])
                ? machine_step(walker, step_of_stack[i])
                : DROPPED_STACK;
    counted.samples = (sample_list){0};
    vector_each (sample, &walker->profile->samples) {
        struct sample one = *sample;
        one.weight = 1;
        if (sample->metric == metric && sample->quality && selection_keeps(&selection, sample))
            vector_push(&counted.samples, one);
    }
    selection.has_time_filter = false;
    selection.profile = &counted;
    selection.metric = metric;
    selection.steps.items = steps;
    selection.step_of_stack = step_of_stack;
    tree_init(&callees, &selection, BY_FUNCTION);
    tree_init_bottom_up(&callers, &callees, 0, SIZE_MAX);
    fprintf(request->stream, "@ %s [%" PRIu64 " samples]\n\n",
            safe_string(&walker->strings, counted.metrics.items[metric].name),
            tree_total(&callers, 0));
    put_callers(request->stream, &callers, &walker->strings);
    vector_deinit(&counted.samples);
}

static bool export_call_graph(const struct export_request *request, struct error *error)
{
    CLEANUP(walker_deinit) struct walker walker = walker_for(request->selection);

    (void)error;
    for (uint32_t metric = 0; metric < walker.profile->metrics.count; metric++)
        put_event(request, &walker, metric);
    return true;
}

const struct format pmcstat_callgraph_format = {
    .name = "pmcstat-callgraph", .description = "as pmcstat -G", .export = export_call_graph};
const struct format pmcstat_annotate_format = {.name = "pmcstat-annotate",
                                               .description = "as pmcstat -m",
                                               .needs_instructions = true,
                                               .export = export_leaves};
const struct format pmcstat_annotate_cg_format = {
    .name = "pmcstat-annotate-cg", .description = "as pmcstat -a", .export = export_stacks};
