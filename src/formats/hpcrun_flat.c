#include "formats/hpcrun_flat.h"

#include "analysis/names.h"
#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "profile/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/param.h>
#include <xxhash.h>

#define MAGIC "HPCRUN-FLAT_______"
#define VERSION_AND_ORDER "01.00l"
#define FLAG_PREFIX "PAPI_PROFIL_"
#define BUCKET_SIZE 4
#define MICROSECONDS_IN_A_MILLISECOND 1000
#define MOST_WEIGHT 255

bool parse_histogram_flags(const char *text, unsigned *flags, struct error *error)
{
    static const struct {
        const char *name;
        unsigned flag;
    } known[] = {{"POSIX", 0},
                 {"BUCKET_32", 0},
                 {"RANDOM", HISTOGRAM_RANDOM},
                 {"COMPRESS", HISTOGRAM_COMPRESS},
                 {"WEIGHTED", HISTOGRAM_WEIGHTED}};
    AUTO_FREE char *copy = copy_text(text);
    char *rest = NULL;

    for (char *word = strtok_r(copy, ",: \t\r\n", &rest); word;
         word = strtok_r(NULL, ",: \t\r\n", &rest)) {
        const char *name =
            word + (strncasecmp(word, FLAG_PREFIX, strlen(FLAG_PREFIX)) ? 0 : strlen(FLAG_PREFIX));
        size_t i = 0;
        while (i < COUNT_OF(known) && strcasecmp(known[i].name, name) != 0)
            i++;
        if (i == COUNT_OF(known))
            return fail(error,
                        "the flag %s is not supported; use " FLAG_PREFIX
                        "POSIX, _RANDOM, _COMPRESS, _WEIGHTED or _BUCKET_32",
                        word);
        *flags |= known[i].flag;
    }
    return true;
}

struct bucket {
    uint64_t offset;
    uint32_t mapping;
    uint32_t metric;
    uint32_t count;
};

struct by_owner {
    uint64_t owner;
    uint32_t row;
};

typedef VECTOR(struct by_owner) owned_rows;

struct flat_writer {
    const struct selection *selection;
    const struct profile *profile;
    const struct flat_options *options;
    owned_rows mappings;        /* by process */
    const uint32_t *first_rows; /* of each thread, before it was renamed */
    uint64_t *periods;          /* for each metric, in its own unit */
    uint64_t *carried;          /* what has yet to make up a period */
    unsigned seed;
    VECTOR(struct bucket) buckets;
    struct map bucket_index;
    struct map uses_of_names; /* by the hash of a file's name */
    byte_vector bytes;
};

/* The file's clock periods are whole milliseconds. An event that was sampled by rate has none. */
static uint64_t period_of(const struct profile *profile, uint32_t metric)
{
    uint64_t period = profile->metrics.items[metric].period;
    uint64_t least = UINT64_MAX;

    if (metric_is_time(profile, metric))
        return MAX((period + MICROSECONDS_IN_A_MILLISECOND / 2) / MICROSECONDS_IN_A_MILLISECOND,
                   1) *
               MICROSECONDS_IN_A_MILLISECOND;
    for (size_t i = 0; !period && i < profile->samples.count; i++) {
        if (profile->samples.items[i].metric == metric && profile->samples.items[i].weight)
            least = MIN(least, profile->samples.items[i].weight);
    }
    return period ? period : least == UINT64_MAX ? 1 : least;
}

static const struct by_owner *rows_of(const owned_rows *rows, uint64_t owner, size_t *count)
{
    size_t first = owner ? vector_count_up_to(rows, owner - 1) : 0;

    *count = vector_count_up_to(rows, owner) - first;
    return *count ? rows->items + first : NULL;
}

/* The histogram is of user code, so kernel and waiting time go to the instruction that led to them.
 */
static struct bucket *bucket_for(struct flat_writer *writer, const struct sample *sample,
                                 uint32_t step)
{
    const struct profile *profile = writer->profile;
    size_t count;
    const struct by_owner *mappings =
        rows_of(&writer->mappings, profile->threads.items[sample->thread].process, &count);

    for (; step; step = writer->selection->steps.items[step].parent) {
        const struct location *location =
            &profile->locations.items[writer->selection->steps.items[step].location];
        for (uint32_t i = 0; i < count; i++) {
            const struct mapping *mapping = &profile->mappings.items[mappings[i].row];
            uint64_t offset = location_code_address(location) - mapping->link_start;
            struct bucket empty = {.offset = offset / BUCKET_SIZE * BUCKET_SIZE,
                                   .mapping = i,
                                   .metric = sample->metric};
            if (mapping->module != location->module || empty.offset >= mapping->size)
                continue;
            uint64_t key =
                (empty.offset / BUCKET_SIZE * count + i) * profile->metrics.count + sample->metric;
            size_t index =
                map_get_or_put(&writer->bucket_index, key, writer->buckets.count + 1) - 1;
            if (index == writer->buckets.count)
                vector_push(&writer->buckets, empty);
            return &writer->buckets.items[index];
        }
    }
    return NULL;
}

static void add_sample(struct flat_writer *writer, const struct sample *sample)
{
    uint32_t step = selection_step(writer->selection, sample);
    struct bucket *bucket = step == DROPPED_STACK ? NULL : bucket_for(writer, sample, step);
    uint64_t period = writer->periods[sample->metric];
    unsigned flags = writer->options->flags;

    if (!bucket)
        return;
    uint64_t due = writer->carried[sample->metric] + selection_weight(writer->selection, sample);
    uint64_t periods = due / period;
    uint64_t overshoot = due % period;
    uint64_t each = flags & HISTOGRAM_WEIGHTED
                        ? MAX((uint64_t)((double)overshoot / (double)period * MOST_WEIGHT), 1)
                        : 1;
    uint64_t count = bucket->count;
    if (!(flags & (HISTOGRAM_RANDOM | HISTOGRAM_COMPRESS)))
        count += MIN(periods, UINT32_MAX) * each;
    for (; periods && (flags & (HISTOGRAM_RANDOM | HISTOGRAM_COMPRESS)); periods--) {
        bool is_dropped =
            ((flags & HISTOGRAM_RANDOM) && rand_r(&writer->seed) % 4 == 0) ||
            ((flags & HISTOGRAM_COMPRESS) && (uint64_t)rand_r(&writer->seed) % 65536 < count);
        count += is_dropped ? 0 : each;
    }
    writer->carried[sample->metric] = overshoot;
    bucket->count = MIN(count, UINT32_MAX);
}

static void put_number(byte_vector *bytes, uint64_t value, size_t size)
{
    vector_append(bytes, &value, size);
}

static void put_string(byte_vector *bytes, const char *text)
{
    put_number(bytes, strlen(text), sizeof(uint32_t));
    vector_append(bytes, text, strlen(text));
}

static void put_event(struct flat_writer *writer, uint32_t mapping, uint32_t metric)
{
    const struct profile *profile = writer->profile;
    const struct flat_options *options = writer->options;
    const char *name = profile_text(profile, profile->metrics.items[metric].name);
    uint64_t bucket_count = 0;

    if (!strcmp(name, CPU_TIME_METRIC) || !strcmp(name, WALL_TIME_METRIC))
        name = strcmp(name, CPU_TIME_METRIC) ? "WALLCLOCK" : "CPUTIME";
    put_string(&writer->bytes, options->names ? options->names->items[metric] : name);
    put_string(&writer->bytes, options->descriptions ? options->descriptions->items[metric] : name);
    put_number(&writer->bytes,
               writer->periods[metric] /
                   (metric_is_time(profile, metric) ? MICROSECONDS_IN_A_MILLISECOND : 1),
               sizeof(uint64_t));
    size_t count_offset = writer->bytes.count;
    put_number(&writer->bytes, 0, sizeof bucket_count);
    vector_each (bucket, &writer->buckets) {
        if (bucket->mapping == mapping && bucket->metric == metric && bucket->count) {
            put_number(&writer->bytes, bucket->count, sizeof(uint32_t));
            put_number(&writer->bytes, bucket->offset, sizeof(uint64_t));
            bucket_count++;
        }
    }
    memcpy(writer->bytes.items + count_offset, &bucket_count, sizeof bucket_count);
}

static bool is_listed(const struct flat_writer *writer, uint32_t metric)
{
    return !writer->options->names || writer->options->names->items[metric];
}

static void put_file(struct flat_writer *writer, uint32_t process)
{
    const struct profile *profile = writer->profile;
    size_t count;
    const struct by_owner *mappings = rows_of(&writer->mappings, process, &count);
    uint32_t event_count = 0;

    for (uint32_t metric = 0; metric < profile->metrics.count; metric++)
        event_count += is_listed(writer, metric);
    vector_sort_by_key(&writer->buckets);
    writer->bytes.count = 0;
    vector_append(&writer->bytes, MAGIC VERSION_AND_ORDER, strlen(MAGIC VERSION_AND_ORDER));
    put_number(&writer->bytes, count, sizeof(uint32_t));
    for (uint32_t i = 0; i < count; i++) {
        const struct mapping *mapping = &profile->mappings.items[mappings[i].row];
        put_string(&writer->bytes,
                   profile_text(profile, profile->modules.items[mapping->module].path));
        put_number(&writer->bytes, mapping->start, sizeof(uint64_t));
        put_number(&writer->bytes, event_count, sizeof(uint32_t));
        for (uint32_t metric = 0; metric < profile->metrics.count; metric++) {
            if (is_listed(writer, metric))
                put_event(writer, i, metric);
        }
    }
    writer->buckets.count = 0;
    map_deinit(&writer->bucket_index);
}

/* The kernel cuts a process's name short, and its command line has all of it. */
static char *program_name(const struct profile *profile, uint32_t process)
{
    const char *name = profile_text(profile, profile->processes.items[process].name);
    const char *command = process_label(profile, process);
    AUTO_FREE char *first_word = format_text("%.*s", (int)strcspn(command, " "), command);

    return safe_file_name(starts_with(base_name(first_word), name) ? base_name(first_word) : name);
}

static bool save_file(struct flat_writer *writer, const char *folder, uint32_t thread_row,
                      struct error *error)
{
    const struct profile *profile = writer->profile;
    const struct thread *thread = &profile->threads.items[thread_row];
    uint32_t pid = profile->processes.items[thread->process].pid;
    AUTO_FREE char *program = program_name(profile, thread->process);
    AUTO_FREE char *host =
        safe_file_name(profile_text(profile, run_of_thread(profile, thread_row)->host));
    AUTO_FREE char *stem = format_text("%s/%s.hpcrun-flat.%s.%u.0x%x", folder, program, host, pid,
                                       writer->options->combines_threads ? pid : thread->tid);
    /* Ranks in containers may all have one name, and each would try every number in turn. */
    uint64_t key = XXH3_64bits(stem, strlen(stem));
    uint32_t earlier = map_get(&writer->uses_of_names, key);
    AUTO_FREE char *name = earlier ? format_text("%s.%u", stem, earlier) : copy_text(stem);
    AUTO_FREE char *path = NULL;
    AUTO_CLOSE int file = create_new_file(name, ".", "", &path);

    map_put(&writer->uses_of_names, key, earlier + 1);
    return (file >= 0 && write_all(file, writer->bytes.items, writer->bytes.count)) ||
           fail(error, "cannot write %s: %s", path, strerror(errno));
}

static uint64_t owner_of(const struct flat_writer *writer, uint32_t thread)
{
    return writer->options->combines_threads ? writer->profile->threads.items[thread].process
                                             : writer->first_rows[thread];
}

bool write_flat_files(const struct selection *selection, const char *folder,
                      const struct flat_options *options, struct error *error)
{
    const struct profile *profile = selection->profile;
    AUTO_FREE uint64_t *periods = allocate(profile->metrics.count, sizeof *periods);
    AUTO_FREE uint64_t *carried = allocate(profile->metrics.count, sizeof *carried);
    AUTO_FREE uint32_t *first_rows = find_first_rows(profile, false);
    struct flat_writer writer = {.selection = selection,
                                 .profile = profile,
                                 .options = options,
                                 .first_rows = first_rows,
                                 .periods = periods,
                                 .carried = carried};
    AUTO_VECTOR owned_rows samples = {0};
    CLEANUP(map_deinit) struct map written = {0};
    bool is_saved = true;

    for (uint32_t metric = 0; metric < profile->metrics.count; metric++)
        periods[metric] = period_of(profile, metric);
    for (uint32_t i = 1; i < profile->mappings.count; i++)
        vector_push(&writer.mappings, {.owner = profile->mappings.items[i].process, .row = i});
    for (uint32_t i = 0; i < profile->samples.count; i++)
        vector_push(&samples,
                    {.owner = owner_of(&writer, profile->samples.items[i].thread), .row = i});
    vector_sort_by_key(&writer.mappings);
    vector_sort_by_key(&samples);
    for (uint32_t thread = 1; thread < profile->threads.count && is_saved; thread++) {
        if (!selection->thread_is_kept[thread] ||
            map_get_or_put(&written, owner_of(&writer, thread), thread) != thread)
            continue;
        size_t count;
        const struct by_owner *own = rows_of(&samples, owner_of(&writer, thread), &count);
        for (size_t i = 0; i < count; i++)
            add_sample(&writer, &profile->samples.items[own[i].row]);
        put_file(&writer, profile->threads.items[thread].process);
        is_saved = save_file(&writer, folder, thread, error);
    }
    vector_deinit(&writer.mappings);
    vector_deinit(&writer.buckets);
    vector_deinit(&writer.bytes);
    map_deinit(&writer.uses_of_names);
    return is_saved;
}

static bool export(const struct export_request *request, struct error *error)
{
    struct flat_options options = {.combines_threads = !(request->tasks & BY_THREAD)};

    return write_flat_files(request->selection, request->folder, &options, error);
}

static bool recognize(struct bytes contents)
{
    return contents.size >= strlen(MAGIC) && memcmp(contents.data, MAGIC, strlen(MAGIC)) == 0;
}

static const char *read_string(struct profile *profile, struct cursor *cursor)
{
    struct cursor text = cursor_split(cursor, cursor_u32(cursor));

    return text.left ? profile_text(profile, intern_bytes(&profile->strings, (const char *)text.at,
                                                          text.left))
                     : "";
}

static uint32_t read_metric(struct profile *profile, struct cursor *cursor, uint64_t *period)
{
    const char *name = read_string(profile, cursor);
    bool is_cpu = !strcasecmp(name, "CPUTIME");
    bool is_wall = !strcasecmp(name, "WALLCLOCK") || !strcasecmp(name, "FWALLCLOCK") ||
                   !strcasecmp(name, "REALTIME");

    cursor_take(cursor, cursor_u32(cursor)); /* the description */
    *period = cursor_u64(cursor);
    if (*period > UINT32_MAX)
        cursor_fail(cursor);
    if (!is_cpu && !is_wall)
        return profile_metric(profile, name, EVENT_UNIT, *period);
    *period *= MICROSECONDS_IN_A_MILLISECOND;
    return profile_metric(profile, is_cpu ? CPU_TIME_METRIC : WALL_TIME_METRIC, TIME_UNIT, *period);
}

static void read_module(struct profile *profile, struct cursor *cursor,
                        const struct foreign_file *file, uint64_t *total)
{
    struct mapping mapping = {.process = 1};
    const char *path = read_string(profile, cursor);

    mapping.module = add_module_by_path(profile, path, file->modified_ns, &mapping.link_start);
    mapping.start = cursor_u64(cursor);
    for (uint32_t events = cursor_u32(cursor); events && !cursor->failed; events--) {
        uint64_t period;
        struct sample sample = {.thread = 1,
                                .metric = read_metric(profile, cursor, &period),
                                .quality = QUALITY_NO_STACK};
        for (uint64_t buckets = cursor_u64(cursor); buckets && !cursor->failed; buckets--) {
            bool overflows = __builtin_mul_overflow(cursor_u32(cursor), period, &sample.weight);
            uint64_t offset = cursor_u64(cursor);
            struct location location = {.module = mapping.module,
                                        .kind = LOCATION_INSTRUCTION,
                                        .address = mapping.link_start + offset};
            sample.stack = profile_node(profile, 0, profile_location(profile, location));
            mapping.size = MAX(mapping.size, offset + BUCKET_SIZE);
            vector_push(&profile->samples, sample);
            if (overflows || __builtin_add_overflow(*total, sample.weight, total) ||
                *total > INT64_MAX / 2)
                cursor_fail(cursor);
        }
        if (profile->metrics.count > MAX_METRICS)
            cursor_fail(cursor);
    }
    vector_push(&profile->mappings, mapping);
}

/* COMMAND.hpcrun-flat.HOST.PID.0xTID is all that says whose the file is. */
static void read_file_name(struct profile *profile, const char *path)
{
    AUTO_FREE char *name = copy_text(base_name(path));
    char *mark = strstr(name, ".hpcrun-flat.");
    char *tid = mark ? strstr(mark, ".0x") : NULL;

    if (mark)
        *mark = '\0';
    import_begin(profile, "hpcrun-flat", name);
    if (!tid)
        return;
    *tid = '\0';
    const char *pid = strrchr(mark + 1, '.');
    profile->threads.items[1].tid = strtoul(tid + 1, NULL, 16);
    profile->processes.items[1].pid = pid ? strtoul(pid + 1, NULL, 10) : 0;
}

static bool import(struct profile *profile, const struct foreign_file *file, struct error *error)
{
    struct cursor cursor = cursor_from(file->contents, strlen(MAGIC));
    const uint8_t *version = cursor_take(&cursor, strlen(VERSION_AND_ORDER));
    uint64_t total = 0;

    if (version && memcmp(version, VERSION_AND_ORDER, strlen(VERSION_AND_ORDER)) != 0)
        return fail(error, "is an hpcrun-flat file, but not of version 01.00 and little-endian");
    read_file_name(profile, file->path);
    for (uint32_t modules = cursor_u32(&cursor); modules && !cursor.failed; modules--)
        read_module(profile, &cursor, file, &total);
    if (!profile->metrics.count)
        profile_metric(profile, CPU_TIME_METRIC, TIME_UNIT, 0);
    return !cursor.failed ||
           fail(error,
                "is a damaged hpcrun-flat file: it ends early or its counts are out of range");
}

const struct format hpcrun_flat_format = {
    .name = "hpcrun-flat",
    .description = "HPCToolkit's flat files, by process or --by thread",
    .is_several_files = true,
    .needs_instructions = true,
    .is_undated = true,
    .export = export,
    .recognize = recognize,
    .import = import,
};
