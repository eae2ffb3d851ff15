/* Something to sample or count, and lists of them as users write them. docs/events.md has the
 * grammar. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <linux/perf_event.h>

#define MAX_EVENTS 512
#define MAX_EVENT_LIST_LENGTH (256 * KIB)
#define MAX_EVENT_CODES 4
#define DEFAULT_RATE 997
#define MAX_RATE 100000
#define BEST_PRECISION 4
#define FIRST_FIXED_COUNTER 32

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
    char cpus[128]; /* the CPU list that the PMU serves; empty for all */
    /* It counts for a whole package, through those CPUs, and follows no task. */
    bool is_per_package;
};

struct event {
    char *name; /* as typed, less the period */
    char *description;
    enum event_kind kind;
    struct event_code codes[MAX_EVENT_CODES]; /* one for each type of core */
    size_t code_count;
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
