/* Something to sample or count, and lists of them as users write them. docs/events.md has the
 * grammar. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <linux/perf_event.h>

#define MAX_EVENTS 512
#define MAX_EVENT_LIST_LENGTH (256 * KIB)
#define DEFAULT_RATE 997
#define MAX_RATE 100000
#define BEST_PRECISION 4
#define FIRST_FIXED_COUNTER 32
#define SLOTS_EVENT "slots"

enum event_kind {
    EVENT_COUNTER,   /* something that the CPU or the kernel counts */
    EVENT_CPU_TIME,  /* time on a CPU */
    EVENT_WALL_TIME, /* time on a CPU or waiting */
    EVENT_MEMORY,    /* the program's calls of its allocator */
    EVENT_IO,        /* its reads and writes */
};

/* How one PMU is asked for an event. */
struct event_code {
    uint32_t type;
    uint32_t breakpoint_access;
    uint64_t config[3];
    char *cpus;      /* the CPU list that the PMU serves; empty for all */
    uint32_t pmu;    /* its place among the kernel's PMUs, plus one; zero if none was named */
    bool is_of_core; /* it takes one of a core's few counters */
    /* It counts for a whole package, through those CPUs, and follows no task. */
    bool is_per_package;
};

struct event {
    char *name; /* as typed, less the period */
    char *description;
    enum event_kind kind;
    /* One for each type of core, memory channel or the like. Their counts add up. */
    struct event_code *codes;
    size_t code_count;
    /* What one count is worth in `unit`, which is NULL for a plain count. Zero means one. */
    double scale;
    char *unit;
    /* Microseconds for a clock. If this and the rate are zero, the user gave neither. */
    uint64_t period;
    uint64_t rate;
    bool user_only;
    bool kernel_only;
    bool needs_kernel;  /* it happens only in the kernel */
    unsigned precision; /* 0 to 3, or BEST_PRECISION */
    unsigned group;     /* events with the same number, if not zero, are counted together */
    bool is_for_other_cpu;
    /* What its table says goes in the control register; zero if it does not. */
    uint64_t register_value;
    /* A bit for each counter that can count it; zero if its table does not say. */
    uint64_t counters;
};

typedef VECTOR(struct event) event_list;

struct catalog;

/* Appends the events of a list. */
bool event_list_parse(event_list *list, struct catalog *catalog, const char *text,
                      struct error *error);
void event_list_deinit(event_list *list);
/* The same for just one event. There is nothing to deinitialize if it fails. */
bool event_parse(struct event *event, struct catalog *catalog, const char *text,
                 struct error *error);
struct event event_copy(const struct event *event);
void event_deinit(struct event *event);

static inline double event_scale(const struct event *event)
{
    return event->scale > 0 ? event->scale : 1;
}

/* Appends a copy, whose `cpus` may be NULL for all. */
struct event_code *event_add_code(struct event *event, struct event_code code);
void event_remove_code(struct event *event, size_t index);

/* Whether two events count the same, whatever their names. */
bool events_are_equal(const struct event *first, const struct event *second);

/* Whether it is one of Intel's shares of the pipeline's slots, which can be read only in a group
 * that SLOTS_EVENT leads. */
bool event_needs_slots(const struct event *event);

/* Whether only `sonde record` can measure it, by wrapping the program's calls. */
static inline bool event_needs_wrappers(const struct event *event)
{
    return event->kind == EVENT_MEMORY || event->kind == EVENT_IO;
}

/* Takes such events out of a list and sets their flags. If either flag is set, the list gets a CPU
 * clock. */
void event_list_take_wrapped(event_list *list, bool *wants_memory, bool *wants_io);

/* Gives each event without one the rate, and each clock a period. A wall clock becomes a CPU clock
 * and sets `*wants_wall`; so does `*wants_wall` add a CPU clock, as does an empty list. */
void event_list_prepare_sampling(event_list *list, uint64_t rate, bool *wants_wall);

/* The parts of an attribute that say what to count. */
struct perf_event_attr event_attribute(const struct event *event, const struct event_code *code);
