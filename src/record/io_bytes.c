/* The collector for bytes read and written. Each stack gets the file as its innermost frame, which
 * readers show only on request. What the kernel counted beyond them goes to a marker at the end. */
#include "channel/calls.h"
#include "channel/io_calls.h"
#include "record/collector.h"

#include <sys/param.h>

/* Beyond this the sites are forgotten, and their last few bytes then go to [unsampled]. */
#define MOST_SITES ((size_t)1 << 18)

static const char *const metric_names[IO_DIRECTION_COUNT] = {
    [IO_READ] = READ_METRIC,
    [IO_WRITTEN] = WRITTEN_METRIC,
    [IO_RECEIVED] = RECEIVED_METRIC,
    [IO_SENT] = SENT_METRIC,
};

static const char *const file_labels[IO_FIRST_NAMED_FILE] = {
    [IO_FILE_OTHER] = "[other files]",
    [IO_FILE_PIPE] = "[pipe]",
    [IO_FILE_SOCKET] = "[socket]",
};

/* The latest call that is known of a place or a site. */
struct latest_call {
    uint64_t time_us;
    uint32_t thread;
    uint32_t stack; /* without the file */
};

struct io_bytes {
    struct collector collector;
    uint32_t metrics[IO_DIRECTION_COUNT]; /* plus one; those of sockets come with their first use */
    uint64_t charged[IO_DIRECTION_COUNT];
    struct map file_locations;
    struct map call_slots; /* by process and place or site; one more than an index of `calls` */
    VECTOR(struct latest_call) calls;
};

static struct profile *profile_of(const struct io_bytes *io)
{
    return &io->collector.collection->output->profile;
}

static uint32_t metric_for(struct io_bytes *io, enum io_direction direction)
{
    if (!io->metrics[direction])
        io->metrics[direction] =
            profile_metric(profile_of(io), metric_names[direction], BYTES_UNIT, 0) + 1;
    return io->metrics[direction] - 1;
}

static void name_file(struct io_bytes *io, uint64_t file, const char *name)
{
    struct profile *profile = profile_of(io);

    if (map_get(&io->file_locations, file))
        return;
    uint32_t location = vector_push(&profile->locations, {.kind = LOCATION_NAME, .address = file});
    profile_label_io_file(profile, location, name);
    map_put(&io->file_locations, file, location);
}

static uint32_t init(struct collector *collector, const struct recorded_event *event)
{
    struct io_bytes *io = (struct io_bytes *)collector;

    (void)event;
    for (uint64_t file = IO_FILE_OTHER; file < IO_FIRST_NAMED_FILE; file++)
        name_file(io, file, file_labels[file]);
    uint32_t first = metric_for(io, IO_READ);
    metric_for(io, IO_WRITTEN);
    return first;
}

static void deinit(struct collector *collector)
{
    struct io_bytes *io = (struct io_bytes *)collector;

    map_deinit(&io->file_locations);
    map_deinit(&io->call_slots);
    vector_deinit(&io->calls);
}

static void charge(struct io_bytes *io, enum io_direction direction, struct sample row)
{
    io->collector.metric = metric_for(io, direction);
    io->charged[direction] += row.weight;
    collect_row(&io->collector, row);
}

static uint64_t slot_key(uint32_t pid, uint64_t place, uint64_t file)
{
    return io_site_key(place, file) ^ (uint64_t)pid << 32;
}

static const struct latest_call *find_call(const struct io_bytes *io, uint64_t key)
{
    uint32_t slot = map_get(&io->call_slots, key);

    return slot ? &io->calls.items[slot - 1] : NULL;
}

static void remember_call(struct io_bytes *io, uint64_t key, struct latest_call call)
{
    if (io->calls.count == MOST_SITES) {
        map_deinit(&io->call_slots);
        io->calls.count = 0;
    }
    *vector_slot(&io->calls, map_get_or_put(&io->call_slots, key, io->calls.count + 1) - 1) = call;
}

/* Bytes with no stack of their own take the latest of their site, or else of their place. */
static void take_bytes(struct io_bytes *io, struct live_thread *thread, const struct record *record,
                       const struct io_note *note)
{
    uint64_t site = slot_key(record->pid, note->place, note->file);
    uint64_t place = slot_key(record->pid, note->place, IO_FILE_UNKNOWN);
    const struct latest_call *known = find_call(io, site) ?: find_call(io, place);
    struct latest_call call = {
        .time_us = output_time_us(io->collector.collection->output, record->time_ns),
        .thread = thread->row};
    enum quality quality = QUALITY_NOT_A_SAMPLE;

    if (record->sample->call.has_stack) {
        struct interned_stack stack = collect_stack(&io->collector, thread, record);
        call.stack = stack.node;
        quality = stack.quality;
        remember_call(io, place, call);
    } else if (known && note->kind == IO_NOTE_EARLIER) {
        call = *known;
    } else {
        tasks_use_row(thread);
        call.stack =
            known ? known->stack : profile_marker_node(profile_of(io), 0, MARKER_UNSAMPLED);
    }
    remember_call(io, site, call);
    uint32_t file =
        map_get(&io->file_locations, note->file) ?: map_get(&io->file_locations, IO_FILE_OTHER);
    charge(io, note->direction,
           (struct sample){.time_us = call.time_us,
                           .weight = note->bytes,
                           .thread = call.thread,
                           .stack = profile_node(profile_of(io), call.stack, file),
                           .quality = quality});
}

static void observe(struct collector *collector, struct live_thread *thread,
                    const struct record *record)
{
    const uint64_t most_bytes = (uint64_t)1 << 48;
    struct {
        struct io_note note;
        char name[IO_NAME_ROOM + 1];
    } told;

    if (record->kind != RECORD_CALL || record->sample->call.family != CALLS_IO)
        return;
    struct bytes details = record->sample->call.details;
    if (details.size < sizeof told.note || details.size > sizeof told.note + IO_NAME_ROOM)
        return;
    memcpy(&told, details.data, details.size);
    told.name[details.size - sizeof told.note] = '\0';
    if (told.note.kind == IO_NOTE_NAME && told.note.file)
        name_file((struct io_bytes *)collector, told.note.file, told.name);
    else if (told.note.direction < IO_DIRECTION_COUNT && told.note.bytes < most_bytes)
        take_bytes((struct io_bytes *)collector, thread, record, &told.note);
}

static void finish(struct collector *collector, uint64_t time_ns)
{
    struct io_bytes *io = (struct io_bytes *)collector;
    const struct collection *collection = collector->collection;
    struct profile *profile = profile_of(io);

    /* The kernel's count goes on during a pause. */
    if (!profile->usage.count || collection->was_ever_paused)
        return;
    const struct usage_reading *last = vector_last(&profile->usage);
    const uint64_t totals[] = {[IO_READ] = last->read_bytes, [IO_WRITTEN] = last->written_bytes};
    for (enum io_direction direction = 0; direction < COUNT_OF(totals); direction++)
        charge(io, direction,
               (struct sample){.time_us = output_time_us(collection->output, time_ns),
                               .weight = saturating_sub(totals[direction], io->charged[direction]),
                               .thread = collection->tasks->threads_seen == 1
                                             ? tasks_row_for_whole_run(collection->tasks)
                                             : 0,
                               .stack = profile_marker_node(profile, 0, MARKER_UNSEEN_IO),
                               .quality = QUALITY_NOT_A_SAMPLE});
}

const struct collector_type io_collector = {
    .size = sizeof(struct io_bytes),
    .init = init,
    .deinit = deinit,
    .observe = observe,
    .finish = finish,
};
