/* The viewer's page: one HTML file with the profile inside it. web/model.js reads what this writes.
 * What takes judgement is decided here: which functions are the same, how the sides of a comparison
 * pair up, what is a rank and how a wait spreads over time. The page sums and draws. */
#pragma once

#include "analysis/listing.h"
#include "analysis/matching.h"
#include "analysis/tree.h"
#include "base/json.h"
#include "formats/input.h"

#include <stdio.h>

struct page_request {
    const struct input *sides; /* one, or the two of a comparison */
    size_t side_count;
    const char *heading;  /* lines that say what was recorded */
    const char *warnings; /* lines that say what is amiss with it */
    unsigned tracks;      /* one of the GROUPS_TASKS bits */
    bool with_code;
    struct search *search;
    const text_vector *source_maps;
    text_vector embedded_files; /* filled in: the paths whose source went into the page */
};

void write_page(FILE *stream, struct page_request *request);

/* The rest is for the files that make the page's parts. */

#define NO_PAGE_METRIC UINT32_MAX
#define PAGE_TRACK_BITS 17
#define MOST_PAGE_TRACKS ((size_t)1 << PAGE_TRACK_BITS)

/* A profile, with the page's numbers for its parts. */
struct page_side {
    const struct selection *selection;
    struct tree tree;       /* by function */
    uint32_t *function_ids; /* for each of the tree's scopes */
    uint32_t *metric_ids;   /* NO_PAGE_METRIC for one that the other side lacks */
    uint32_t *step_ids;     /* zero for a step that is in no sample */
    struct map source_ids;  /* by path */
    struct listings listings;
    uint32_t instructions_before; /* those of the other side */
};

struct page {
    struct page_request *request;
    struct page_side sides[SIDE_COUNT];
    size_t side_count;
    size_t metric_count;
    struct interner source_versions; /* numbered as the page's sources are */
    json_t *facts;
    byte_vector numbers;
};

static inline bool page_compares(const struct page *page)
{
    return page->side_count > 1;
}

/* Each of these adds its facts, and numbers its part of the sides. */
void page_put_metrics(struct page *page);
void page_put_functions(struct page *page);
void page_put_sources(struct page *page);
void page_put_listings(struct page *page);
/* Appends the places, steps and cells. It needs all the numbering above. */
void page_put_costs(struct page *page);

/* Zero for no file. The sides share a number only for files that are known to have one text. */
uint32_t page_source_id(struct page *page, struct page_side *side, uint32_t path);

/* Gives each thread's track, for the caller to free. A comparison's tracks are its sides, and it
 * gives NULL. */
uint32_t *page_put_tracks(struct page *page);

/* `wanted`, or that with a number if `taken` has it. It names a thing in the page's address. */
json_t *page_unique_key(struct map *taken, const char *wanted);

/* How the page divides a profile among steps, tracks and buckets of time. */
struct page_layout {
    const struct selection *selection;
    const uint32_t *step_ids; /* the page's number for each of the selection's steps, or zero */
    const uint32_t *tracks;   /* for each thread */
    size_t track_count;
    uint64_t bucket_us;
    size_t bucket_count;
};

/* Resident memory and rates of I/O, for each bucket of time. */
json_t *page_gauges(const struct selection *selection, uint64_t bucket_us, size_t bucket_count);

/* With --memory: appends the blocks that outlive a bucket, and adds the live heap to the gauges. */
void page_put_heap(const struct page_layout *layout, json_t *facts, byte_vector *numbers);

/* Appends each track's stacks in order of time. */
void page_put_stretches(const struct page_layout *layout, json_t *facts, byte_vector *numbers);
