/* The part of the library that counts reads and writes. Only the builds for --io have it. */
#pragma once

#include "channel/io_calls.h"
#include "preload/library.h"

#include <sys/types.h>

static inline uint64_t mix_bits(uint64_t value)
{
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15ULL;
    return value ^ value >> 29;
}

/* Lets something costly happen in a burst at first, and then at a steady rate. */
struct budget {
    uint64_t interval_ns; /* in which one unit is earned */
    uint64_t burst;       /* in units; half are kept for urgent uses */
    _Atomic uint64_t full_at_ns;
};

static inline bool budget_spend(struct budget *budget, uint64_t units, bool is_urgent,
                                uint64_t time_ns)
{
    uint64_t full_at_ns = budget->full_at_ns;
    uint64_t owed_ns = full_at_ns > time_ns ? full_at_ns - time_ns : 0;

    if (owed_ns > budget->interval_ns * budget->burst / (is_urgent ? 1 : 2))
        return false;
    budget->full_at_ns = time_ns + owed_ns + units * budget->interval_ns;
    return true;
}

/* sites.c */

/* Counts a call's result, if it is a number of bytes, and gives it back. `caller` is the wrapper's
 * return address. */
ssize_t count_io(enum io_direction direction, int descriptor, ssize_t result, const void *caller);

#define COUNTED(direction, descriptor, result)                                                     \
    count_io(direction, descriptor, result, __builtin_return_address(0))

/* files.c. A file is an IO_FILE_ value or the hash of a name. */

#define NAMED_DESCRIPTORS 65536

extern _Atomic uint64_t files_by_descriptor[NAMED_DESCRIPTORS];

static inline uint64_t remembered_file(int descriptor)
{
    return (unsigned)descriptor < NAMED_DESCRIPTORS
               ? atomic_load_explicit(&files_by_descriptor[descriptor], memory_order_relaxed)
               : IO_FILE_OTHER;
}

/* Both are for the recorded process, inside begin_system_calls, and remember their answer. The
 * second gives IO_FILE_OTHER if too many files have been looked up of late. */
uint64_t look_up_file(int descriptor);
uint64_t look_up_file_within_budget(int descriptor, bool is_urgent, uint64_t time_ns);
/* For descriptors that are closed or replaced. */
void forget_files(unsigned first, unsigned last);

/* stdio.c. Not signal-safe. */

void watch_stdio(void);
