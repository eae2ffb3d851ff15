/* The metrics that need no file. */
#pragma once

#define TOP_DOWN_GROUP "TopdownL1"

struct builtin_metric {
    const char *name;
    const char *groups;
    const char *scale_unit;
    const char *description;
    const char *formulas[5]; /* for different CPUs, the best first */
};

/* The last has no name. */
extern const struct builtin_metric builtin_metrics[];
