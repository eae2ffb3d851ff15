#include "report/top_screen.h"

#include "analysis/names.h"
#include "analysis/openmp/openmp.h"
#include "analysis/scope_label.h"
#include "base/text.h"
#include "profile/copy.h"
#include "profile/figures.h"

#include <curses.h>
#include <locale.h>
#include <stdarg.h>
#include <unistd.h>

#define FIRST_ROW 3
#define MODULE_WIDTH 18
#define MOST_CALLERS 3
#define MOST_KEYS_AT_ONCE 256 /* so that endless input cannot hold up the recording */
#define SMALLEST_BRANCH_DIVISOR 50

bool top_screen_open(struct top_screen *screen, struct error *error)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail(error, "top needs a terminal; in a script, use sonde record --duration");
    setlocale(LC_CTYPE, "C.UTF-8");
    screen->terminal = newterm(NULL, stdout, stdin);
    if (!screen->terminal)
        return fail(error, "cannot drive a terminal of the type '%s'; set TERM",
                    getenv("TERM") ? getenv("TERM") : "");
    cbreak();
    noecho();
    nodelay(stdscr, true);
    keypad(stdscr, true);
    curs_set(0);
    /* Until it has once been left and resumed, ncurses writes out each cursor move by itself. */
    endwin();
    refresh();
    return true;
}

void top_screen_close(struct top_screen *screen)
{
    if (screen->terminal) {
        endwin();
        delscreen(screen->terminal);
    }
    screen->terminal = NULL;
}

bool top_screen_take_keys(struct top_screen *screen, size_t metric_count)
{
    int taken = 0;

    for (int key; taken < MOST_KEYS_AT_ONCE && (key = getch()) != ERR; taken++) {
        if (key == 'q')
            screen->should_quit = true;
        else if (key == 'e')
            screen->metric = (screen->metric + 1) % metric_count;
        else if (key == 'v')
            screen->view = (screen->view + 1) % TOP_VIEW_COUNT;
        else if (key == 'c')
            screen->is_cumulative = !screen->is_cumulative;
        else if (key == 'p' || key == ' ')
            screen->is_paused = !screen->is_paused;
    }
    return taken > 0;
}

static __attribute__((format(printf, 3, 4))) void put_line(int row, attr_t attributes,
                                                           const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *line = format_text_from(format, arguments);
    va_end(arguments);
    AUTO_FREE char *safe = printable(line);
    attrset(attributes);
    mvaddnstr(row, 0, safe, (int)text_fitting(safe, (size_t)COLS - 1));
}

static void append_padded(char_vector *line, const char *text, size_t width)
{
    AUTO_FREE char *safe = printable(text);
    size_t start = line->count;

    text_append_bytes(line, safe, text_fitting(safe, width));
    text_format(line, "%*s", (int)(width - text_width(line->items + start)) + 1, "");
}

static void append_callers(char_vector *line, const struct tree *tree, uint32_t node)
{
    uint32_t caller = tree->nodes.items[node].first_child;

    for (int shown = 0; caller && shown < MOST_CALLERS;
         shown++, caller = tree->nodes.items[caller].next_sibling) {
        AUTO_FREE char *name = scope_name(tree, tree_scope(tree, caller), false);
        text_format(line, "%s %s  ", name,
                    share_figure(tree_total(tree, caller), tree_whole(tree)).text);
    }
}

static void draw_with_callers(const struct tree *callees)
{
    CLEANUP(tree_deinit) struct tree tree;
    AUTO_VECTOR char_vector line = {0};
    int name_width = COLS > 2 * MODULE_WIDTH ? (COLS - MODULE_WIDTH) * 2 / 5 : MODULE_WIDTH;
    bool by_module = callees->grouping & BY_MODULE;
    int row = FIRST_ROW;

    tree_init_bottom_up(&tree, callees, 1, 2);
    put_line(FIRST_ROW - 1, A_REVERSE, " share %-*s %-*s callers%*s", MODULE_WIDTH,
             by_module                     ? ""
             : callees->grouping & BY_LINE ? "line"
                                           : "module",
             name_width, by_module ? "module" : "function", COLS, "");
    for (uint32_t node = tree.nodes.items[0].first_child; node && row < LINES;
         node = tree.nodes.items[node].next_sibling) {
        const struct scope *scope = tree_scope(&tree, node);
        AUTO_FREE char *name = scope_name(&tree, scope, false);
        AUTO_FREE char *place =
            format_text("%s:%u", base_name(scope_position(&tree, scope).path), scope->line);
        line.count = 0;
        append_padded(&line,
                      scope->line ? place
                      : by_module
                          ? ""
                          : module_label(tree.selection->profile, scope_module(&tree, scope)),
                      MODULE_WIDTH);
        append_padded(&line, name, (size_t)name_width);
        append_callers(&line, &tree, node);
        put_line(row++, A_NORMAL, "%6s %s",
                 share_figure(tree_total(&tree, node), tree_whole(&tree)).text, line.items);
    }
}

/* Leaves out the frames that only pass all of their cost on, to make room for those that matter. */
static void draw_tree(const struct tree *tree)
{
    AUTO_VECTOR id_vector indents = {0};
    bool enter = true;
    size_t depth = 0;
    int row = FIRST_ROW;

    put_line(FIRST_ROW - 1, A_REVERSE, " total   self function%*s", COLS, "");
    vector_resize(&indents, 1);
    for (uint32_t node = 0; row < LINES && (node = tree_next(tree, node, enter, &depth));) {
        uint32_t child = tree->nodes.items[node].first_child;
        uint32_t indent = indents.items[depth - 1];
        enter = tree_total(tree, node) > tree_whole(tree) / SMALLEST_BRANCH_DIVISOR;
        bool is_shown = enter && (!child ||
                                  tree_total(tree, node) - tree_total(tree, child) >
                                      tree_whole(tree) / SMALLEST_BRANCH_DIVISOR ||
                                  !tree->nodes.items[child].first_child);
        *vector_slot(&indents, depth) = indent + is_shown;
        if (!is_shown)
            continue;
        AUTO_FREE char *name = scope_name(tree, tree_scope(tree, node), false);
        put_line(row++, A_NORMAL, "%6s %6s %*s%s",
                 share_figure(tree_total(tree, node), tree_whole(tree)).text,
                 share_figure(tree_self(tree, node), tree_whole(tree)).text, (int)indent, "", name);
    }
}

void top_screen_draw(const struct top_screen *screen, struct profile *profile, uint64_t span_us)
{
    static const unsigned groupings[TOP_VIEW_COUNT] = {
        [TOP_FUNCTIONS] = BY_FUNCTION,
        [TOP_LINES] = BY_LINE,
        [TOP_MODULES] = BY_MODULE,
        [TOP_TREE] = BY_FUNCTION,
    };
    const char *metric = profile_text(profile, profile->metrics.items[screen->metric].name);
    CLEANUP(profile_deinit) struct profile in_context;
    CLEANUP(selection_deinit) struct selection selection = {0};
    CLEANUP(tree_deinit) struct tree tree = {0};
    struct error error;

    erase();
    name_locations_by_module(profile);
    profile_init(&in_context);
    if (profile_has_openmp(profile)) {
        profile_copy(&in_context, profile);
        profile = &in_context;
        put_openmp_in_context(profile, &(struct search){0});
    }
    if (selection_init(&selection, profile, &(struct filter){.metric = metric}, &error)) {
        tree_init(&tree, &selection, groupings[screen->view] | FOLDS_RECURSION);
        put_line(0, A_BOLD, "%s%s: %s %s %s, %s lost   %s",
                 screen->has_ended   ? "ENDED  "
                 : screen->is_paused ? "PAUSED  "
                                     : "",
                 metric,
                 cost_figure(profile, screen->metric, tree_whole(&tree), tree_whole(&tree)).text,
                 screen->is_cumulative ? "in all of" : "in the latest",
                 time_figure(span_us, span_us).text, count_figure(profile->runs.items[0].lost).text,
                 screen->subject);
        (screen->view == TOP_TREE ? draw_tree : draw_with_callers)(&tree);
    }
    put_line(1, A_DIM, "e event   v view   c %s   p %s   q quit",
             screen->is_cumulative ? "latest interval" : "running total",
             screen->is_paused ? "go on" : "pause");
    refresh();
}
