/* The viewer's page: one HTML file with the profile inside it. web/model.js reads what this writes.
 */
#pragma once

#include "analysis/derived.h"
#include "analysis/names.h"
#include "analysis/tree.h"
#include "base/json.h"

#include <stdio.h>

struct page_request {
    const struct selection *selection;
    const char *heading; /* lines that say what was recorded */
    unsigned tracks;     /* one of the GROUPS_TASKS bits */
    size_t runs_before;  /* for a comparison: the runs up to here are one side, and the rest the
                            other */
    bool with_code;
    struct search *search;
    const text_vector *source_maps;
    const derived_list *derived;
    id_vector embedded_files; /* filled in: the paths whose source went into the page */
};

void write_page(FILE *stream, struct page_request *request);

/* Appends the places, steps and cells, and adds their tracks and time buckets to `facts`. */
void page_put_costs(const struct page_request *request, const struct tree *tree, json_t *facts,
                    byte_vector *numbers);

/* Resident memory and rates of I/O, for each bucket of time. */
json_t *page_gauges(const struct selection *selection, uint64_t bucket_us, size_t bucket_count);

struct page_heap {
    const struct selection *selection;
    const uint32_t *step_ids; /* the page's number for each of the selection's steps, or zero */
    const uint32_t *tracks;   /* for each thread */
    uint64_t bucket_us;
    size_t bucket_count;
};

/* With --memory: appends the blocks that outlive a bucket, and adds the live heap to the gauges. */
void page_put_heap(const struct page_heap *page, json_t *facts, byte_vector *numbers);

/* Source lines and instructions near the sampled ones. */
json_t *page_sources(struct page_request *request, const struct tree *tree);
json_t *page_listings(const struct page_request *request, const struct tree *tree);
