/* The screen of `sonde top`, and its keys. It draws whatever profile it is given, with ncurses,
 * and keeps only what the keys have chosen. */
#pragma once

#include "analysis/tree.h"

enum top_view {
    TOP_FUNCTIONS, /* by their own cost, each with its main callers */
    TOP_LINES,     /* the same for source lines */
    TOP_MODULES,   /* the same for programs and libraries */
    TOP_TREE,      /* the call tree from the top */
    TOP_VIEW_COUNT,
};

struct top_screen {
    const char *subject;
    uint32_t metric;
    enum top_view view;
    bool is_cumulative;
    bool is_paused;
    bool has_ended;
    bool should_quit;
    void *terminal; /* ncurses's SCREEN */
};

bool top_screen_open(struct top_screen *screen, struct error *error);
/* Restores the terminal. */
void top_screen_close(struct top_screen *screen);

/* Applies the keys that have been pressed. True if the screen should be drawn again. */
bool top_screen_take_keys(struct top_screen *screen, size_t metric_count);

/* `span_us` is the time that the profile's samples cover. */
void top_screen_draw(const struct top_screen *screen, struct profile *profile, uint64_t span_us);
