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

static inline struct perf_event_header perf_header_of(struct bytes bytes)
{
    struct perf_event_header header = {0};
    struct cursor cursor = cursor_from(bytes, 0);

    cursor_copy(&cursor, &header, sizeof header);
    return header;
}

/* Whose code a record is about, such as PERF_RECORD_MISC_USER. */
static inline unsigned perf_mode_of(struct perf_event_header header)
{
    return header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

/* `bytes` is a whole record, header first. Zero if the record has no time. */
uint64_t perf_record_time(const struct perf_decoder *decoder, struct bytes bytes);

/* Fills `record`, and `sample` for it to point to. False for a record that is malformed or of no
 * use. */
bool perf_decode(const struct perf_decoder *decoder, struct bytes bytes, struct record *record,
                 struct sample_record *sample);

/* The parts of a sample that Sonde never asks the kernel for, and that perf may have. */
struct perf_sample_extras {
    struct bytes counts;   /* laid out as the event's read_format says */
    struct bytes branches; /* struct perf_branch_entry, newest first */
};

/* As perf_decode, with the extras of a sample, and with the kernel's own mappings. */
bool perf_decode_in_full(const struct perf_decoder *decoder, struct bytes bytes,
                         struct record *record, struct sample_record *sample,
                         struct perf_sample_extras *extras);
