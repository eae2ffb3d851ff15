/* Turns a link address in one module into its function, inline chain and line, from the best source
 * that the module has: DWARF, Go's table, symbols, or else the bounds in its unwind table.
 * Where memory is short it does without DWARF.
 *
 * A symbolizer belongs to one thread at a time. The functions and text that it hands out never
 * change and last as long as it does, so other threads may read them. */
#pragma once

#include "base/source_frame.h"
#include "symbols/locate.h"

enum name_origin {
    ORIGIN_NONE,       /* there is no file to read */
    ORIGIN_EXPORTS,    /* only the functions that other modules may call have names */
    ORIGIN_SYMBOLS,    /* all functions have names */
    ORIGIN_DEBUG_INFO, /* there are lines and inlined functions too */
};

struct symbolizer;

/* `image`, which may be NULL, and `search` must outlive the symbolizer. `path` is the module's path
 * under `root`, the root folder of its process, which may be NULL. */
struct symbolizer *symbolizer_create(struct search *search, const struct image *image,
                                     const char *root, const char *path);
struct symbolizer *symbolizer_create_for_kernel(void);
void symbolizer_destroy(struct symbolizer *symbolizer);

enum name_origin symbolizer_origin(const struct symbolizer *symbolizer);
/* NULL if the module has no file, or it has been overwritten. */
const struct image *symbolizer_image(const struct symbolizer *symbolizer);

/* Stops using the module's files if one has been overwritten, and its DWARF if memory has grown
 * short. Call it before each run of lookups. */
void symbolizer_check_files(struct symbolizer *symbolizer);

/* Appends at least one frame: the innermost first, the function that holds the code last. */
void symbolize(struct symbolizer *symbolizer, uint64_t link_address, source_frames *frames);

/* The bounds of the machine function, or of the part of it, around an address. */
bool symbolizer_bounds(struct symbolizer *symbolizer, uint64_t link_address,
                       struct address_range *bounds);
