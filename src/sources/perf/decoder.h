/* Turns the kernel's perf records into the stream's, for live rings and perf.data files alike. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "sources/stream.h"

#include <linux/perf_event.h>

/* The user registers that a sample should carry on this CPU. */
extern const uint64_t perf_register_mask;

/* The names of the mappings by which sonde.h switches sampling. */
#define PAUSE_MARKER "/memfd:sonde:stop"
#define RESUME_MARKER "/memfd:sonde:start"

struct perf_layout {
    struct perf_event_attr attribute;
    uint32_t event;
};

/* All zeroes is a decoder with no events. */
struct perf_decoder {
    VECTOR(struct perf_layout) layouts;
    struct map layout_by_id; /* to its index plus one */
};

void perf_decoder_deinit(struct perf_decoder *decoder);

/* `bytes` is a whole record, header first. Zero if the record has no time. */
uint64_t perf_record_time(const struct perf_decoder *decoder, struct bytes bytes);

/* Fills `record`, and `sample` for it to point to. False for a record that is malformed or of no
 * use. */
bool perf_decode(const struct perf_decoder *decoder, struct bytes bytes, struct record *record,
                 struct sample_record *sample);
