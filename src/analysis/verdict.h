/* The regression gate: whether a comparison shows a slowdown, and whether its runs are fit to show
 * anything. A run that did not do all of its work looks like a fast one, so the runs come first. */
#pragma once

#include "analysis/comparison.h"

/* From best to worst. A comparison has the worst verdict of any of its parts. */
enum verdict {
    VERDICT_PASSED,     /* nothing is shown to be slower by more than the limit */
    VERDICT_TOO_NOISY,  /* a major row's margin is wider than the limit, and reaches beyond it */
    VERDICT_REGRESSION, /* a row is slower by more than both its margin and the limit */
    VERDICT_BROKEN_RUN, /* one of the checks below failed */
};

/* `limit` is the slowdown that is allowed, as a fraction. */
enum verdict judge_row(const struct comparison *comparison, const struct compared_row *row,
                       double limit);

/* Fails if a series lacks a run, or a job a rank. */
bool check_run_count(const struct profile *profile, struct error *flaw);

/* Fails if one of a side's runs cannot stand for the program: it is unfinished, did not end well,
 * is empty or was mostly not sampled. */
bool check_side(const struct comparison *comparison, enum side side, double limit,
                struct error *flaw);
