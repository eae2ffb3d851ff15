/* Finds how to step from a frame in one module to its caller: from Go's table, from call frame
 * information, or else from the instructions. The answer for each address is cached as a "site", in
 * a form small enough that most steps need nothing else. A module belongs to one thread. */
#pragma once

#include "base/frame_address.h"
#include "binary/image.h"
#include "unwind/infer.h"
#include "unwind/row.h"

struct unwind_module;

/* How a site's caller is found. */
enum step_kind {
    STEP_STOP,    /* it has none, or none that can be found */
    STEP_FROM_SP, /* CFA = sp + cfa_offset */
    STEP_FROM_FP, /* CFA = fp + cfa_offset */
    STEP_BY_ROW,  /* by its whole row, which needs more registers than pc, sp and fp */
};

/* Any of these keeps a site off the walk's fastest path. */
enum site_flag {
    /* The rule was worked out from instructions, not read from a table. */
    SITE_INFERRED = 1 << 0,
    /* No call comes before this supposed return address, so the step that led here was wrong. */
    SITE_NOT_AFTER_CALL = 1 << 1,
    /* The code could not be read, so whether a call comes before the address is not known. */
    SITE_CODE_UNREADABLE = 1 << 2,
    /* A true return address that was put on the stack by hand, as a signal handler's is. */
    SITE_PLANTED = 1 << 3,
    /* The caller's frame pointer cannot be recovered. */
    SITE_LOSES_FP = 1 << 4,
    /* JIT code that may have been replaced since the rule was found. */
    SITE_STALE = 1 << 5,
    /* A signal frame: its row gives every register, and needs only sp to do so. */
    SITE_RESTORES_ALL = 1 << 6,
    /* JIT_FRAME_UNLINKED and JIT_FRAME_DOUBTFUL of unwind/jit.h. */
    SITE_UNLINKED = 1 << 7,
    SITE_MAY_SKIP_CALLERS = 1 << 8,
};

/* A frame address with its row reduced to what most steps need. */
struct site {
    uint64_t key;
    uint32_t id; /* from the caller's counter; never zero */
    int32_t cfa_offset;
    int16_t return_offset;  /* from the CFA; zero for the link register */
    int16_t fp_offset;      /* from the CFA; zero if it is unchanged */
    uint8_t step;           /* enum step_kind */
    uint8_t stop;           /* enum stop */
    uint16_t flags;         /* enum site_flag */
    uint32_t likely_caller; /* where in the table its last caller was */
    uint32_t fingerprint;   /* of JIT code, as it was when the rule was found */
};

/* The first member of every module, so that a walk can search it without a call. */
struct site_table {
    struct site *sites;
    size_t mask; /* the capacity less one */
    size_t count;
};

static inline uint64_t site_key(struct frame_address address)
{
    return address.link_address << 1 | address.is_return;
}

/* The key's site, or the free place for it. */
static inline struct site *site_table_probe(const struct site_table *table, uint64_t key)
{
    for (size_t at = key * 0x9e3779b97f4a7c15U >> 40;; at++) {
        struct site *site = &table->sites[at & table->mask];
        if (site->key == key || !site->id)
            return site;
    }
}

static inline const struct site_table *unwind_module_sites(const struct unwind_module *module)
{
    return (const struct site_table *)module;
}

/* The image, which may be NULL for a module whose file is gone, must outlive the module. */
struct unwind_module *unwind_module_create(const struct image *image);
/* For code that a JIT compiler wrote, whose link addresses are its run-time addresses. */
struct unwind_module *unwind_module_create_jit(struct code_reader code);
void unwind_module_destroy(struct unwind_module *module);

/* Has the module look at its file or its JIT code again before it next trusts either. */
void unwind_module_expire(struct unwind_module *module);

/* The pointer lasts until the next call. New sites are numbered from `*last_id`. */
const struct site *unwind_module_site(struct unwind_module *module, struct frame_address address,
                                      uint32_t *last_id);

/* The whole row, which is not cached. */
enum stop unwind_module_row(struct unwind_module *module, struct frame_address address,
                            struct row *row);

/* The distance from sp to the CFA in a function whose row needs the frame pointer; zero if it is
 * not constant. */
int64_t unwind_module_frame_size(struct unwind_module *module, struct frame_address address);

/* The start of the function around an address, or zero. */
uint64_t unwind_module_function(struct unwind_module *module, struct frame_address address);
