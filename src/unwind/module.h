/* One module's knowledge of its frames, and the cache of it by address. A module belongs to one
 * thread. */
#pragma once

#include "base/frame_address.h"
#include "binary/image.h"
#include "unwind/infer.h"
#include "unwind/row.h"

struct unwind_module;

enum step_kind {
    STEP_STOP,
    STEP_FROM_SP,
    STEP_FROM_FP,
    STEP_BY_ROW, /* needs more than pc, sp and fp */
};

enum site_flag {
    SITE_INFERRED = 1 << 0,
    SITE_NOT_AFTER_CALL = 1 << 1, /* so it cannot be a return address */
    SITE_CODE_UNREAD = 1 << 2,    /* so that is not known */
    SITE_PLANTED = 1 << 3,        /* a return address that no call pushed, yet a true one */
    SITE_LOSES_FP = 1 << 4,
    SITE_STALE = 1 << 5,
    SITE_RESTORES_ALL = 1 << 6, /* its row needs only the stack pointer */
};

/* A frame address with its row reduced to what most steps need. */
struct site {
    uint64_t key;
    uint32_t id; /* from the caller's counter; never zero */
    int32_t cfa_offset;
    int16_t return_offset; /* from the CFA; zero for the link register */
    int16_t fp_offset;     /* from the CFA; zero if it is unchanged */
    uint8_t step;
    uint8_t stop;
    uint8_t flags;
    uint32_t likely_caller; /* where in the table its last caller was */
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
