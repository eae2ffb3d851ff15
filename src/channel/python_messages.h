/* What the library's messages say about Python. */
#pragma once

#include "channel/cpython.h"

#define LONGEST_PYTHON_VERSION 15

/* A sample's last part, if the thread's Python frames could be read. Each frame's `code` is the
 * code's ID, which an earlier MESSAGE_PYTHON_CODE has explained. */
struct python_stack_part {
    uint64_t is_cut;
    struct cpython_frame frames[];
};

/* The first part of MESSAGE_PYTHON_CODE. The others are the name, the file and the line table. */
struct python_code_part {
    uint32_t first_line;
    uint8_t minor_version;
    uint8_t name_width;
    uint8_t file_width;
};

/* Why a Python process's samples have no Python frames. */
enum python_refusal {
    REFUSAL_UNKNOWN_VERSION,
    REFUSAL_EMBEDDED, /* the hook has found it, but may not start such a program again */
    REFUSAL_COUNT,
};
