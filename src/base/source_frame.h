/* What an address is in the source: the form in which names pass from symbols to a profile. */
#pragma once

#include "base/vector.h"

struct source_function {
    const char *name;
    const char *file;
    uint32_t line;
    uint32_t variant; /* tells apart static functions of one name where there is no file to do so */
    uint32_t number;  /* counts its module's functions from zero */
    bool is_unnamed;  /* it goes by its module and address, for want of a symbol */
};

struct source_frame {
    const struct source_function *function;
    const char *file;
    uint32_t line;
};

typedef VECTOR(struct source_frame) source_frames;

struct nested_loop {
    uint64_t header;
    size_t frame_count;
};

/* The loops around an address, outermost first. Each has its share of `frames`, innermost first. */
struct loop_nest {
    VECTOR(struct nested_loop) loops;
    source_frames frames;
};

static inline void loop_nest_deinit(struct loop_nest *nest)
{
    vector_deinit(&nest->loops);
    vector_deinit(&nest->frames);
}
