/* Reads a thread's Python frames from outside its process. A running thread changes them under the
 * reader's hands, so they are copied several times within a few microseconds, and only the outer
 * frames on which all copies agree are kept. */
#pragma once

#include "runtimes/python_process.h"
#include "runtimes/remote_memory.h"
#include "sources/python_stack.h"

#define COPIES_OF_RUNNING_THREAD 3

/* A thread's frames at one moment. All zeroes is none. */
struct python_reading {
    uint64_t time_ns;
    VECTOR(struct cpython_frame) raw; /* both innermost first */
    VECTOR(struct python_frame) frames;
    uint64_t instruction; /* the address of the innermost frame's */
    bool is_known;
    bool is_cut;
    bool lacks_inner_frames;
};

/* Where a thread's last reading looked. All zeroes is nowhere. */
struct python_trail {
    remote_parts frames;
    remote_parts code;
    unsigned readings;
};

struct python_reader {
    struct remote_memory frames[COPIES_OF_RUNNING_THREAD];
    struct remote_memory code;
    struct cpython_frame *walked[2];
    struct python_codes codes;
};

struct python_target {
    const struct python_process *process;
    uint32_t tid;
    uint64_t state; /* the address of its PyThreadState */
    bool is_asleep;
    struct python_trail *trail;
};

void python_reader_init(struct python_reader *reader);
void python_reader_deinit(struct python_reader *reader);
void python_reading_deinit(struct python_reading *reading);
void python_trail_deinit(struct python_trail *trail);

void python_read(struct python_reader *reader, const struct python_target *target,
                 struct python_reading *reading);

/* How many outer frames two stacks share. All but the last of them are at the same instruction. */
size_t python_shared_depth(const struct cpython_frame *a, size_t a_count,
                           const struct cpython_frame *b, size_t b_count);
