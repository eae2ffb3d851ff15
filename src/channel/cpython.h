/* Reads a thread's Python frames out of CPython's memory. The library does that inside the program,
 * from a signal handler, and the recorder from outside, so everything here is async-signal-safe and
 * takes any bytes at all for memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Offsets in bytes, under the names of CPython's structs. Zero stands for a member that a version
 * lacks, where it cannot be the first. They hold for debug builds too, on both CPUs. */
struct cpython_layout {
    uint8_t minor_version;
    bool is_free_threaded;
    struct {
        uint16_t frame; /* in 3.11 and 3.12, it leads to a `cframe` first */
    } thread;
    struct {
        uint16_t frame;
        uint16_t previous;
    } cframe; /* lies on the C stack, in a call of the evaluator */
    struct {
        uint16_t previous;
        uint16_t code;
        uint16_t instruction;
        uint16_t owner;
        uint16_t is_entry;
        uint16_t bytecode_copy;
    } frame;
    struct {
        uint16_t type;
        uint16_t size;  /* of a string, bytes or code */
        uint16_t bytes; /* the contents of a bytes object */
    } object;
    struct {
        uint16_t name;
        uint16_t file;
        uint16_t first_line;
        uint16_t line_table;
        uint16_t first_traceable;
        uint16_t bytecode;
        uint16_t bytecode_copies;
    } code;
    struct {
        uint16_t state;
        uint16_t kind_shift; /* in the state; the bits `compact` and `ascii` follow its three */
        uint16_t ascii_text;
        uint16_t other_text;
    } string;
};

/* NULL for a version that Sonde does not know. `version` is as in PY_VERSION_HEX. */
const struct cpython_layout *cpython_layout_of(uint32_t version, bool is_free_threaded);

/* The same form of a text that begins like "3.10.4" or "3.14.0rc1"; zero for any other. */
uint32_t cpython_parse_version(const char *text);

struct cpython_reader {
    const struct cpython_layout *layout;
    uint64_t code_type; /* the address of PyCode_Type */
    /* The bytes at an address, or NULL if any is unreadable. They need not be aligned, and must
     * stay in place for as long as the caller uses what it has read. */
    const void *(*view)(void *context, uint64_t address, size_t size);
    void *context;
};

struct cpython_frame {
    uint64_t address;
    uint64_t code;
    /* Of an entry frame, from 3.11 on: an address inside that call's native frame. */
    uint64_t stack_address;
    int32_t offset;    /* of its instruction, in bytes; negative before the first */
    uint32_t is_entry; /* it is the outermost frame of one call of the evaluator */
};

enum cpython_ending {
    CPYTHON_WHOLE,
    CPYTHON_CUT,    /* there was no room for the outer frames */
    CPYTHON_BROKEN, /* the frames were being changed, so none is given */
};

struct cpython_stack {
    struct cpython_frame *frames; /* innermost first */
    size_t capacity;
    size_t count;
};

/* Gives the frames that a traceback would. `thread_state` is the address of a PyThreadState. */
enum cpython_ending cpython_walk(const struct cpython_reader *reader, uint64_t thread_state,
                                 struct cpython_stack *stack);

struct cpython_text {
    const uint8_t *data;
    uint32_t size;  /* in bytes */
    uint32_t width; /* of each character: 1, 2 or 4 */
};

struct cpython_code {
    struct cpython_text name; /* qualified, from 3.11 on */
    struct cpython_text file;
    struct cpython_text line_table;
    uint32_t first_line;
    uint32_t minor_version;
};

bool cpython_read_code(const struct cpython_reader *reader, uint64_t address,
                       struct cpython_code *code);

/* A hash of all of it, never zero. An address would not do: code is freed, and its place reused. */
uint64_t cpython_code_id(const struct cpython_code *code);

/* Zero for an instruction that belongs to no line. */
uint32_t cpython_line_at(const struct cpython_code *code, int32_t offset);
