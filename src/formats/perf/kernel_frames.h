/* The locations of a perf.data file's kernel frames. Frames that nothing names become one [kernel],
 * or one frame for their kernel module. */
#pragma once

#include "formats/perf/kernel_files.h"
#include "sources/perf/data_stream.h"

/* A module of the kernel, or a function that it made. */
struct kernel_part {
    uint64_t start; /* the key by which they are sorted */
    uint64_t size;
    uint32_t name; /* a string of the profile; a module's is in brackets, as in kallsyms */
    bool is_function;
    uint32_t module;   /* its row, once it has been sampled */
    uint32_t location; /* for all of it, where there are no symbols inside it */
};

/* Set `profile`, and the file and data of `kernel`; the rest starts as zeroes. */
struct kernel_frames {
    struct profile *profile;
    struct recorded_kernel kernel;
    VECTOR(struct kernel_part) parts;
    struct map locations[2]; /* by address, for instructions and for return addresses */

    /* Each is sought when a frame first needs it. */
    struct vmlinux vmlinux;
    struct kallsyms kallsyms;
    bool has_sought_vmlinux;
    bool has_sought_kallsyms;
    uint32_t vmlinux_module;
    uint32_t kallsyms_module;
    uint32_t bpf_module;

    bool has_failed;
    struct error error;
};

void kernel_frames_deinit(struct kernel_frames *frames);

void kernel_frames_add_code(struct kernel_frames *frames, const struct kernel_code *code);
/* Appends a sample's frames, outermost first. */
void kernel_frames_append(struct kernel_frames *frames, const struct call_chain *chain,
                          id_vector *stack);
/* Whether the kernel was sampled, and no file was found to name its frames. */
bool kernel_frames_lack_names(const struct kernel_frames *frames);
