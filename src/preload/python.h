/* What the library does in a CPython process. */
#pragma once

#include "preload/library.h"

/* python_frames.c */

enum python_finding {
    PYTHON_ABSENT,
    PYTHON_UNKNOWN, /* a version whose frames Sonde cannot read */
    PYTHON_KNOWN,
};

/* Looks for an interpreter among the program's symbols. Not signal-safe. */
enum python_finding find_python(void);
/* Tells the recorder that this process's Python frames will be missing. */
void send_python_refusal(enum python_refusal refusal);

/* Reads the calling thread's Python frames, and tells the recorder of any new code in them. Gives
 * the room that they need in a message, which is zero outside Python. */
size_t gather_python_stack(void);
/* Adds them as the last part of a message that was begun since, and whose other parts are filled.
 * It must follow each gathering that gave room, if only with NULL for a message. */
void attach_python_stack(struct message *message);
