#include "analysis/annotation.h"

#include "analysis/names.h"
#include "base/order.h"
#include "base/text.h"

#define MOST_CANDIDATES_NAMED 6

static void add_costs(const struct tree *tree, uint64_t *to, const cost_vector *from, uint32_t node)
{
    for (size_t metric = 0; metric < tree->metric_count; metric++)
        to[metric] += from->items[node * tree->metric_count + metric];
}

static void add_callee(const struct tree *tree, struct annotated_line *line, uint32_t child,
                       bool counts)
{
    uint32_t function = tree_scope(tree, child)->function;
    size_t at = 0;

    while (at < line->callees.count && line->callees.items[at].function != function)
        at++;
    if (at == line->callees.count)
        vector_push(&line->callees, {.function = function,
                                     .is_inlined = true,
                                     .total = allocate(tree->metric_count, sizeof(uint64_t))});
    struct annotated_callee *callee = &line->callees.items[at];
    callee->is_inlined &= tree->nodes.items[child].is_inlined;
    vector_push(&callee->nodes, child);
    if (counts)
        add_costs(tree, callee->total, &tree->total, child);
}

static int compare_lines(const void *a, const void *b)
{
    const struct annotated_line *first = a;
    const struct annotated_line *second = b;

    return COMPARE(pair_key(first->file, first->line), pair_key(second->file, second->line));
}

static int compare_callees(const void *a, const void *b, void *metric)
{
    return COMPARE(((const struct annotated_callee *)b)->total[*(uint32_t *)metric],
                   ((const struct annotated_callee *)a)->total[*(uint32_t *)metric]);
}

annotation annotate_nodes(const struct tree *tree, const bool *is_outermost, const id_vector *nodes)
{
    CLEANUP(map_deinit) struct map line_of_scope = {0};
    uint32_t metric = tree->selection->metric;
    annotation lines = {0};

    vector_each (node, nodes) {
        const struct scope *scope = tree_scope(tree, *node);
        size_t index =
            map_get_or_put(&line_of_scope, tree->nodes.items[*node].scope, lines.count + 1) - 1;
        if (index == lines.count)
            vector_push(&lines, {.file = scope->file,
                                 .line = scope->line,
                                 .self = allocate(tree->metric_count, sizeof(uint64_t)),
                                 .total = allocate(tree->metric_count, sizeof(uint64_t))});
        struct annotated_line *line = &lines.items[index];
        add_costs(tree, line->self, &tree->self, *node);
        if (is_outermost[*node])
            add_costs(tree, line->total, &tree->total, *node);
        for (uint32_t child = tree->nodes.items[*node].first_child; child;
             child = tree->nodes.items[child].next_sibling)
            add_callee(tree, line, child, is_outermost[*node]);
    }
    vector_sort(&lines, compare_lines);
    vector_each (line, &lines) {
        if (line->callees.count)
            qsort_r(line->callees.items, line->callees.count, sizeof *line->callees.items,
                    compare_callees, &metric);
    }
    return lines;
}

void annotation_deinit(annotation *lines)
{
    vector_each (line, lines) {
        vector_each (callee, &line->callees) {
            free(callee->total);
            vector_deinit(&callee->nodes);
        }
        vector_deinit(&line->callees);
        free(line->self);
        free(line->total);
    }
    vector_deinit(lines);
}

/* How well a function's name fits the text that was asked for, from worst to best. */
enum closeness {
    UNRELATED,
    CONTAINS_IN_OTHER_CASE, /* the full name has it, but for letter case */
    CONTAINS_IN_FULL,       /* the full name has it, as in a parameter's type */
    CONTAINS,               /* the short name has it */
    ENDS_WITH,              /* it is the name without its namespace or class */
    SHORT_NAME,             /* it is the name without parameters */
    FULL_NAME,
};

static enum closeness closeness_of(const struct profile *profile, uint32_t function,
                                   const char *wanted)
{
    const char *name = profile_text(profile, profile->functions.items[function].name);
    AUTO_FREE char *label = function_label(profile, function, false);
    AUTO_FREE char *as_member = format_text("::%s", wanted);
    AUTO_FREE char *as_attribute = format_text(".%s", wanted);

    if (!strcmp(name, wanted) || !strcmp(label, wanted))
        return strcmp(name, wanted) ? SHORT_NAME : FULL_NAME;
    AUTO_FREE char *plain = without_template_marks(label);
    if (!strcmp(plain, wanted) || ends_with(plain, as_member) || ends_with(plain, as_attribute))
        return ENDS_WITH;
    if (strstr(label, wanted) || strstr(plain, wanted))
        return CONTAINS;
    if (strstr(name, wanted))
        return CONTAINS_IN_FULL;
    return strcasestr(name, wanted) ? CONTAINS_IN_OTHER_CASE : UNRELATED;
}

bool find_functions(const struct tree *flat, const char *name, id_vector *functions,
                    struct error *error)
{
    const struct profile *profile = flat->selection->profile;
    enum closeness best = CONTAINS_IN_OTHER_CASE;
    AUTO_VECTOR char_vector candidates = {0};

    for (uint32_t row = flat->nodes.items[0].first_child; row;
         row = flat->nodes.items[row].next_sibling) {
        enum closeness closeness = closeness_of(profile, tree_scope(flat, row)->function, name);
        functions->count = closeness > best ? 0 : functions->count;
        best = closeness > best ? closeness : best;
        if (closeness == best)
            vector_push(functions, tree_scope(flat, row)->function);
    }
    if (!functions->count)
        return fail(error,
                    "no function with '%s' in its name has any cost; `sonde report` lists them",
                    name);
    if (functions->count == 1 || best >= SHORT_NAME)
        return true;
    for (size_t i = 0; i < functions->count && i < MOST_CANDIDATES_NAMED; i++) {
        AUTO_FREE char *label = function_label(profile, functions->items[i], false);
        text_format(&candidates, "%s%.120s", i ? ", " : "", label);
    }
    return fail(error, "'%s' fits %zu functions: %s%s", name, functions->count, candidates.items,
                functions->count > MOST_CANDIDATES_NAMED ? " and others" : "");
}
