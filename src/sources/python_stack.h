/* A thread's Python frames as a sample carries them, and the code that they run. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "channel/cpython.h"

struct python_code {
    uint64_t id; /* a hash of its contents, so the same in every process */
    char *name;  /* in UTF-8, like the file */
    char *file;
    uint32_t first_line;
    uint32_t minor_version;
    byte_vector line_table;
    struct map lines; /* one more than each that was looked up, by offset */
};

struct python_frame {
    const struct python_code *code; /* NULL if that could not be read */
    uint32_t line;                  /* zero if the instruction has none */
    bool is_entry;                  /* the outermost frame of one call of the evaluator */
    /* Of an entry frame: an address inside that call's native frame. Zero before 3.11, where every
     * frame is an entry. */
    uint64_t stack_address;
};

/* What is known of frames that were read after their sample. */
enum python_doubt {
    PYTHON_NOT_IN_DOUBT,   /* the sample shows that it was taken at their very instruction */
    PYTHON_MAY_HAVE_MOVED, /* they are of the same run on a CPU, a moment later */
    PYTHON_TOO_LATE,       /* the thread has gone to sleep or run for long since */
};

struct python_stack {
    const struct python_frame *frames; /* innermost first */
    size_t count;
    bool is_known;    /* the frames were read; a thread may have none */
    bool is_cut;      /* outer frames are missing */
    bool is_inferred; /* they were read at another moment than the sample's */

    /* The rest is for inferred frames. */
    bool lacks_inner_frames; /* those could not be verified */
    enum python_doubt doubt;
    /* The outer frames that were there before the sample too, the last perhaps at another line. */
    size_t lasting_count;
};

/* All zeroes is empty. Each code stays in place until the end. */
struct python_codes {
    VECTOR(struct python_code *) codes;
    struct map by_id; /* an index plus one */
};

/* Keeps a copy unless it has one, and gives its ID. */
uint64_t python_codes_add(struct python_codes *codes, const struct cpython_code *code);
/* The frame as a sample carries it. `code_id` stands for its code. */
struct python_frame python_codes_resolve(struct python_codes *codes,
                                         const struct cpython_frame *frame, uint64_t code_id);
void python_codes_deinit(struct python_codes *codes);
