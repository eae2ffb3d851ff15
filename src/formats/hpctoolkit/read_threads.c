/* From the tuples that tell a database's profiles apart to runs, processes and threads. */
#include "base/order.h"
#include "base/text.h"
#include "formats/hpctoolkit/reader.h"

#include <stdio.h>

#define NO_RANK UINT32_MAX
#define NO_THREAD_NUMBER INT32_MAX /* for a GPU's streams */

struct identity {
    struct db_id ids[ID_KIND_COUNT];
    bool has[ID_KIND_COUNT];
};

struct roll {
    struct db_reader *reader;
    uint8_t kinds[UINT8_MAX + 1];       /* the database's own numbers; an enum id_kind plus one */
    VECTOR(struct identity) identities; /* by index in profile.db */
    struct map processes;               /* of the run at hand */
    uint32_t title;
    VECTOR(char *) notes; /* of an export, by index in profile.db */
};

static void read_id_kinds(struct roll *roll)
{
    struct db_file *meta = &roll->reader->meta;
    struct db_id_kinds head = db_section(meta, struct db_id_kinds, META_ID_KINDS);
    struct db_array names = db_array(meta, head.names_at, head.count, sizeof(uint64_t), 0);

    for (size_t i = 0; i < names.count; i++) {
        const char *name = db_string(meta, db_item(&names, uint64_t, i));
        for (int kind = 0; kind < ID_KIND_COUNT; kind++) {
            if (strcmp(name, id_kind_names[kind]) == 0)
                roll->kinds[i] = kind + 1;
        }
    }
}

static struct identity read_identity(const struct roll *roll, uint64_t at)
{
    struct db_file *file = &roll->reader->values;
    uint16_t count = at ? db_read(file, struct db_id_tuple, at).count : 0;
    struct db_array ids =
        db_array(file, at + sizeof(struct db_id_tuple), count, sizeof(struct db_id), 0);
    struct identity identity = {0};

    for (size_t i = 0; i < ids.count; i++) {
        struct db_id id = db_item(&ids, struct db_id, i);
        if (roll->kinds[id.kind]) {
            identity.ids[roll->kinds[id.kind] - 1] = id;
            identity.has[roll->kinds[id.kind] - 1] = true;
        }
    }
    return identity;
}

static uint32_t thread_number(const struct identity *identity)
{
    return identity->has[ID_GPU_STREAM] ? NO_THREAD_NUMBER : identity->ids[ID_THREAD].logical;
}

static void add_run(struct roll *roll, const struct identity *identity)
{
    struct profile *profile = roll->reader->profile;

    vector_push(&profile->runs,
                {.engine = profile_string(profile, "hpctoolkit"),
                 .command = roll->title,
                 .flags = RUN_FINISHED | (identity->has[ID_RANK] ? RUN_HAS_RANK : 0),
                 .rank = identity->ids[ID_RANK].logical,
                 .started_us = roll->reader->origin_ns / NS_A_US});
    map_deinit(&roll->processes);
}

static uint32_t add_thread(struct roll *roll, uint32_t process_key, uint32_t pid,
                           struct thread thread)
{
    struct profile *profile = roll->reader->profile;

    thread.process = map_get_or_put(&roll->processes, process_key, profile->processes.count);
    if (thread.process == profile->processes.count)
        vector_push(
            &profile->processes,
            {.run = profile->runs.count - 1, .pid = pid, .name = pid ? thread.name : roll->title});
    return vector_push(&profile->threads, thread);
}

/* hpcprof has numbers for threads, from 0 in each rank, and no names. */
static uint32_t add_numbered_thread(struct roll *roll, const struct identity *identity)
{
    const struct db_id *ids = identity->ids;
    struct thread thread = {.tid = thread_number(identity)};
    AUTO_VECTOR char_vector name = {0};

    if (identity->has[ID_RANK])
        text_format(&name, "rank %u ", ids[ID_RANK].logical);
    if (identity->has[ID_GPU_STREAM])
        text_format(&name, "GPU context %u stream %u", ids[ID_GPU_CONTEXT].logical,
                    ids[ID_GPU_STREAM].logical);
    else
        text_format(&name, "thread %u", thread.tid);
    thread.name = profile_string(roll->reader->profile, name.items);
    return add_thread(roll, ids[ID_NODE].logical, 0, thread);
}

static uint32_t add_noted_thread(struct roll *roll, uint32_t index)
{
    const char *note = index < roll->notes.count ? strstr(roll->notes.items[index], " is ") : NULL;
    struct thread thread = {0};
    uint32_t pid;
    int name_start = 0;

    if (note && strcmp(note, NO_THREAD_NOTE) == 0)
        return 0;
    /* NOLINTNEXTLINE(cert-err34-c): any number will do for an ID */
    if (!note || sscanf(note, THREAD_NOTE "%n", &thread.tid, &pid, &name_start) != 2 || !name_start)
        return add_numbered_thread(roll, &roll->identities.items[index]);
    thread.name = profile_string(roll->reader->profile, note + name_start);
    return add_thread(roll, pid, pid, thread);
}

/* The signature's line stands for profile 0. */
static void split_notes(struct roll *roll, char *description)
{
    for (char *line; (line = strtok_r(description, "\n", &description));)
        vector_push(&roll->notes, line);
}

static void list_threads(struct roll *roll, db_thread_list *threads)
{
    struct db_file *file = &roll->reader->values;
    struct db_list head = db_section(file, struct db_list, PROFILE_INFOS);
    struct db_array records = db_array_of(file, struct db_profile, head);

    vector_resize(&roll->identities, records.count);
    for (uint32_t i = 1; i < records.count; i++) {
        struct db_profile record = db_item(&records, struct db_profile, i);
        if (record.flags & DB_PROFILE_IS_SUMMARY)
            continue;
        struct identity *identity = &roll->identities.items[i];
        *identity = read_identity(roll, record.id_tuple_at);
        uint32_t rank = identity->has[ID_RANK] ? identity->ids[ID_RANK].logical : NO_RANK;
        vector_push(threads, {.key = pair_key(rank, thread_number(identity)),
                              .index = i,
                              .is_gpu_stream = identity->has[ID_GPU_STREAM],
                              .block = record.block});
    }
    vector_sort_by_key(threads);
}

void read_threads(struct db_reader *reader, db_thread_list *threads)
{
    struct db_general general = db_section(&reader->meta, struct db_general, META_GENERAL);
    struct roll roll = {
        .reader = reader,
        .title = profile_string(reader->profile, db_string(&reader->meta, general.title_at))};

    AUTO_FREE char *description =
        copy_text(reader->is_own_export ? db_string(&reader->meta, general.description_at) : "");

    split_notes(&roll, description);
    read_id_kinds(&roll);
    list_threads(&roll, threads);
    vector_each (thread, threads) {
        const struct identity *identity = &roll.identities.items[thread->index];
        if (thread == threads->items || thread->key >> 32 != thread[-1].key >> 32)
            add_run(&roll, identity);
        thread->run = reader->profile->runs.count - 1;
        thread->row = add_noted_thread(&roll, thread->index);
    }
    if (!threads->count)
        add_run(&roll, &(struct identity){0});
    vector_deinit(&roll.identities);
    vector_deinit(&roll.notes);
    map_deinit(&roll.processes);
}
