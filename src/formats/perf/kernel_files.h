/* Finds what names the kernel of a perf.data file: its vmlinux, or a copy of its kallsyms. The user
 * may give either. Otherwise a file is used only if the recorded build ID vouches for it.
 *
 * Each boot puts the kernel elsewhere. The recording has the address of one symbol, the landmark,
 * which gives the shift from a file's addresses to the recorded ones. */
#pragma once

#include "binary/image.h"
#include "formats/format.h"
#include "sources/perf/data.h"
#include "symbols/kernel.h"

struct recorded_kernel {
    const struct foreign_file *file;
    const struct perf_data *data;
    struct build_id build_id;
    char *landmark_name;
    uint64_t landmark; /* zero if the kernel hid its addresses from perf */
};

struct vmlinux {
    struct image *image; /* NULL if none was found */
    uint64_t shift;
};

struct kallsyms {
    struct kernel_symbols symbols; /* empty if none was found */
    uint64_t shift;
};

/* These fail only if a file that the user gave does not serve. The result starts as all zeroes. */
bool find_vmlinux(const struct recorded_kernel *kernel, struct vmlinux *found, struct error *error);
bool find_kallsyms(const struct recorded_kernel *kernel, struct kallsyms *found,
                   struct error *error);

/* Whether the recording was made under the release of Linux that is running. */
bool is_of_running_release(const struct perf_data *data);
