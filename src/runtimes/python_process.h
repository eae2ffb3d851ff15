/* CPython in another process, as its exported symbols and its memory show it: its version, its
 * threads' states and its global interpreter lock. Nothing here stops or enters the process. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "channel/cpython.h"
#include "sources/stream.h"
#include "sources/waits/thread_probe.h"

/* Offsets in bytes, under the names of CPython's structs. */
struct runtime_layout {
    uint32_t first_interpreter; /* in _PyRuntime */
    uint32_t gil;               /* in _PyRuntime; zero from 3.12 on, where interpreters have one */
    struct {
        uint32_t next;
        uint32_t first_thread;
        uint32_t gil; /* a pointer */
    } interpreter;
    struct {
        uint32_t pthread;   /* before 3.11 */
        uint32_t native_id; /* from then on */
    } thread;
};

struct python_process {
    const struct cpython_layout *layout;
    struct runtime_layout offsets;
    uint64_t runtime;   /* the address of _PyRuntime */
    uint64_t code_type; /* and of PyCode_Type */
};

struct python_thread_state {
    uint64_t own_tid; /* as the process knows it */
    uint64_t address;
};

typedef VECTOR(struct python_thread_state) python_thread_states;

/* A quick test, by name, of whether a mapped file may hold the interpreter. */
bool may_be_python(const char *path);
/* Delivers those of a process's mappings that pass it. */
void deliver_python_mappings(uint32_t pid, uint32_t tid, const struct sink *sink);
bool any_may_be_python(const id_vector *pids);

enum python_access {
    PYTHON_READABLE,
    PYTHON_NOT_THERE,     /* the file holds no interpreter, or the thread has gone */
    PYTHON_OTHER_VERSION, /* than those that Sonde knows */
    PYTHON_FORBIDDEN,     /* reading a process's memory takes the right to trace it */
};

/* `mapping` is of code. `tid` is any thread of the process, here and below. */
enum python_access python_process_init(struct python_process *process, uint32_t tid,
                                       const struct mapping_record *mapping);

/* Replaces `states` with those of all interpreters, newest first. */
void python_process_threads(const struct python_process *process, uint32_t tid,
                            python_thread_states *states);
/* A quick test of whether a state has been added since those were listed. It can miss one. */
bool python_has_new_thread(const struct python_process *process, uint32_t tid,
                           const python_thread_states *states);
/* The ID, as the process knows it, of the thread that a state belongs to; or zero. */
uint32_t python_thread_id(const struct python_process *process, uint32_t tid, uint64_t state);

/* Whether a futex is a part of the GIL that a thread needs. If so, it reads the GIL. */
bool python_is_gil(const struct python_process *process, uint32_t tid, uint64_t state,
                   uint64_t futex, struct counted_lock *lock);
