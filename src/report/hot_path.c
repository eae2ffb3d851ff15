#include "report/hot_path.h"

#include "analysis/library_calls.h"
#include "analysis/scope_label.h"
#include "base/console.h"
#include "base/text.h"

#include <math.h>

#define HEADING "Hot path: "
/* The path ends before a callee with less than this share. */
#define LEAST_SHARE 0.1
/* A step is worth showing if the next has this much less. */
#define FORK_SHARE 0.04
#define MOST_STEPS 4

static double share_of(const struct tree *tree, uint32_t node)
{
    return (double)tree_total(tree, node) / (double)tree_whole(tree);
}

static uint32_t next_step(const struct tree *tree, uint32_t node)
{
    uint32_t next = tree_hot_child(tree, node);

    /* A marker with no callers, such as [kernel], is no path. */
    while (!node && next && !tree->nodes.items[next].first_child)
        next = tree->nodes.items[next].next_sibling;
    return next && share_of(tree, next) >= LEAST_SHARE ? next : 0;
}

static bool is_unnamed(const struct tree *tree, uint32_t node)
{
    return tree->selection->profile->functions.items[tree_scope(tree, node)->function].kind ==
           FUNCTION_UNNAMED;
}

/* A step, and how much it says: where the cost divides, and where the program's own code ends. */
struct hot_step {
    uint32_t node;
    double worth;
};

typedef VECTOR(struct hot_step) hot_steps;

static hot_steps find_steps(const struct tree *tree)
{
    hot_steps steps = {0};
    uint32_t named =
        0; /* the latest of the program's own functions, which stands for those below */

    for (uint32_t node = next_step(tree, 0), next; node; node = next) {
        next = next_step(tree, node);
        bool is_own = !is_standard_library(tree, node) && !is_unnamed(tree, node);
        double drop = next ? share_of(tree, node) - share_of(tree, next) : 0;
        named = is_own ? node : named;
        if (!next && named != node && named && (!steps.count || vector_last(&steps)->node != named))
            vector_push(&steps, {.node = named});
        if (!next && named != node && steps.count)
            vector_last(&steps)->worth = 1;
        bool is_before_last =
            is_own && next && !next_step(tree, next) && tree->nodes.items[node].parent;
        if (!next)
            vector_push(&steps, {.node = node, .worth = INFINITY});
        else if (drop > FORK_SHARE && named && steps.count && vector_last(&steps)->node == named)
            vector_last(&steps)->worth += drop;
        else if ((drop > FORK_SHARE && named) || is_before_last)
            vector_push(&steps, {.node = named, .worth = fmax(drop, FORK_SHARE)});
    }
    return steps;
}

static void drop_least_worth(hot_steps *steps)
{
    size_t least = 0;

    for (size_t i = 1; i < steps->count; i++)
        least = steps->items[i].worth < steps->items[least].worth ? i : least;
    vector_splice(steps, least, 1, NULL, 0);
}

/* A share is given only where it changes. */
static char *describe_steps(const struct tree *tree, const hot_steps *steps, size_t width)
{
    char_vector line = {0};
    uint32_t previous = 0;

    vector_each (step, steps) {
        AUTO_FREE char *name = scope_name(tree, tree_scope(tree, step->node), false);
        long percent = lround(100 * share_of(tree, step->node));
        if (previous)
            text_append(&line,
                        tree->nodes.items[step->node].parent == previous ? " > " : " > … > ");
        text_append_bytes(&line, name, text_fitting(name, width * 2 / 3));
        if (!previous || percent != lround(100 * share_of(tree, previous)))
            text_format(&line, " %ld%%", percent);
        previous = step->node;
    }
    return line.items;
}

void print_hot_path(FILE *stream, const struct tree *tree, size_t width)
{
    AUTO_VECTOR hot_steps steps = find_steps(tree);

    if (steps.count == 1)
        return;
    for (; steps.count; drop_least_worth(&steps)) {
        AUTO_FREE char *line =
            steps.count <= MOST_STEPS ? describe_steps(tree, &steps, width) : NULL;
        if (line && (steps.count == 1 || strlen(HEADING) + text_width(line) <= width)) {
            print_line(stream, HEADING "%s", line);
            return;
        }
    }
}
