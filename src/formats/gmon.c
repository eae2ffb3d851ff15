/* GNU gprof's gmon.out: a histogram of one module's instructions in one metric. Sampling counts no
 * calls, so there are no arcs. */
#include "analysis/names.h"
#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "formats/format.h"

#include <errno.h>
#include <sys/gmon_out.h>
#include <sys/param.h>

#define BIN_SIZE 2
/* A record for each stretch of code that has samples keeps the file small. */
#define BINS_IN_RECORD 256
#define RECORD_SPAN ((uint64_t)BIN_SIZE * BINS_IN_RECORD)
#define MOST_COUNTS ((uint64_t)1 << 31)

struct __attribute__((packed)) histogram_record {
    uint8_t tag;
    uint64_t low;
    uint64_t high;
    uint32_t bin_count;
    uint32_t counts_a_unit;
    char unit[15];
    char unit_letter;
    uint16_t bins[BINS_IN_RECORD];
};

struct hit {
    uint64_t address;
    uint32_t module;
    uint64_t cost;
};

typedef VECTOR(struct hit) hit_list;

/* Records of the same stretch add up, which is how a bin gets past 65,535. */
static void put_stretch(byte_vector *file, struct histogram_record record,
                        uint64_t counts[BINS_IN_RECORD])
{
    for (bool has_more = true; has_more;) {
        has_more = false;
        for (size_t bin = 0; bin < BINS_IN_RECORD; bin++) {
            record.bins[bin] = (uint16_t)MIN(counts[bin], UINT16_MAX);
            counts[bin] -= record.bins[bin];
            has_more |= counts[bin] != 0;
        }
        vector_append(file, &record, sizeof record);
    }
}

static bool write_module(const struct export_request *request, const hit_list *hits,
                         uint32_t module, uint32_t metric, uint64_t total, struct error *error)
{
    const struct profile *profile = request->selection->profile;
    bool is_time = metric_is_time(profile, metric);
    struct histogram_record record = {.tag = GMON_TAG_TIME_HIST,
                                      .bin_count = BINS_IN_RECORD,
                                      .unit = "seconds",
                                      .unit_letter = 's'};
    AUTO_VECTOR byte_vector file = {0};
    uint64_t counts[BINS_IN_RECORD] = {0};
    uint64_t grain = 1;
    uint64_t carried = 0;

    while (total / grain > MOST_COUNTS && grain < 1000000)
        grain *= 10;
    record.counts_a_unit = 1000000 / grain;
    if (!is_time) {
        snprintf(record.unit, sizeof record.unit, "M%s",
                 profile_text(profile, profile->metrics.items[metric].unit));
        record.unit_letter = 'M';
    }
    vector_append(&file, &((struct gmon_hdr){.cookie = GMON_MAGIC, .version = {GMON_VERSION}}),
                  sizeof(struct gmon_hdr));
    vector_each (hit, hits) {
        if (hit->module != module)
            continue;
        if (record.high && hit->address >= record.high)
            put_stretch(&file, record, counts);
        record.low = hit->address / RECORD_SPAN * RECORD_SPAN;
        record.high = record.low + RECORD_SPAN;
        counts[(hit->address - record.low) / BIN_SIZE] += (carried + hit->cost) / grain;
        carried = (carried + hit->cost) % grain;
    }
    if (!record.high)
        return true;
    put_stretch(&file, record, counts);

    AUTO_FREE char *name = safe_file_name(module_label(profile, module));
    AUTO_FREE char *event =
        safe_file_name(profile_text(profile, profile->metrics.items[metric].name));
    AUTO_FREE char *stem = format_text("%s/%s.%s", request->folder, name, event);
    AUTO_FREE char *path = NULL;
    AUTO_CLOSE int descriptor = create_new_file(stem, ".", ".gmon", &path);
    return (descriptor >= 0 && write_all(descriptor, file.items, file.count)) ||
           fail(error, "cannot write %s: %s", path, strerror(errno));
}

static bool export(const struct export_request *request, struct error *error)
{
    const struct profile *profile = request->selection->profile;
    CLEANUP(tree_deinit) struct tree tree;
    CLEANUP(tree_deinit) struct tree flat;
    AUTO_VECTOR hit_list hits = {0};

    tree_init(&tree, request->selection, BY_LOCATION);
    tree_init_flat(&flat, &tree);
    for (uint32_t metric = 0; metric < flat.metric_count; metric++) {
        hits.count = 0;
        for (uint32_t row = 1; row < flat.nodes.count; row++) {
            const struct location *location =
                &profile->locations.items[tree_scope(&flat, row)->location];
            uint64_t cost = flat.self.items[row * flat.metric_count + metric];
            if (cost && location->kind <= LOCATION_FUNCTION)
                vector_push(&hits, {.address = location_code_address(location),
                                    .module = location->module,
                                    .cost = MIN(cost, MOST_COUNTS * 1000000)});
        }
        vector_sort_by_key(&hits);
        for (uint32_t module = 1; module < profile->modules.count; module++) {
            if (profile->modules.items[module].kind == MODULE_FILE &&
                !write_module(request, &hits, module, metric, flat.total.items[metric], error))
                return false;
        }
    }
    return true;
}

const struct format gmon_format = {.name = "gmon",
                                   .description = "for gprof -p: a file for each module and event",
                                   .is_several_files = true,
                                   .needs_only_stacks = true,
                                   .needs_instructions = true,
                                   .export = export};
