#include "formats/reading.h"

#include "base/console.h"
#include "base/order.h"
#include "base/text.h"
#include "formats/profile_file.h"
#include "profile/figures.h"
#include "profile/merge.h"

#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

#define MOST_DECODERS 16
#define MOST_NAMED_GAPS 20

/* One file on its way in. */
struct decoder {
    const struct listed_file *file;
    const struct search *search;
    struct profile part;
    struct error error;
    bool is_read;
    bool has_thread;
    pthread_t thread;
};

struct gatherer {
    struct profile *whole;
    struct reading *reading;
    struct map taken_runs; /* by identity */
    size_t repeated_runs;
};

static bool is_all_repeats(const struct listed_file *file)
{
    return file->run_count && file->repeated_runs == file->run_count;
}

static void *decode(void *context)
{
    struct decoder *decoder = context;

    decoder->is_read =
        is_all_repeats(decoder->file) ||
        read_profile(&decoder->part, decoder->file->path, decoder->search, &decoder->error);
    return NULL;
}

static void start_decoder(struct decoder *decoder, const struct gatherer *gatherer, size_t index)
{
    const struct reading *reading = gatherer->reading;
    const struct listed_file *file = &reading->list->files.items[index];

    *decoder = (struct decoder){.file = file, .search = reading->search};
    profile_init(&decoder->part);
    /* Sums cannot be taken apart again by run. */
    decoder->part.may_sum = gatherer->whole->may_sum && file->run_count && !file->repeated_runs;
    decoder->has_thread = reading->end - reading->first > 1 &&
                          pthread_create(&decoder->thread, NULL, decode, decoder) == 0;
}

static void drop_repeated_runs(struct gatherer *gatherer, struct decoder *decoder)
{
    const struct file_list *list = gatherer->reading->list;
    uint32_t own_number = (uint32_t)(decoder->file - list->files.items) + 1;
    struct profile *part = &decoder->part;
    AUTO_FREE bool *is_dropped = allocate(part->runs.count, sizeof *is_dropped);
    size_t count = 0;

    for (size_t run = 0; run < part->runs.count; run++) {
        uint64_t identity = part->runs.items[run].identity;
        uint32_t chosen = map_get(&list->file_of_run, identity);
        is_dropped[run] =
            (chosen && chosen != own_number) || map_get(&gatherer->taken_runs, identity);
        if (!is_dropped[run])
            map_put(&gatherer->taken_runs, identity, true);
        count += is_dropped[run];
    }
    if (count)
        profile_drop_runs(part, is_dropped);
    gatherer->repeated_runs += is_all_repeats(decoder->file) ? decoder->file->run_count : count;
}

static void note_unfinished(const struct profile *part, const char *path)
{
    vector_each (run, &part->runs) {
        if (!(run->flags & RUN_FINISHED)) {
            say("%s is unfinished: it is still being recorded, its recorder was killed, or it was "
                "cut short. It covers at most the first %s",
                path, time_figure(run->elapsed_us, run->elapsed_us).text);
            return;
        }
    }
}

static bool take_part(struct gatherer *gatherer, struct decoder *decoder, struct error *error)
{
    if (!decoder->is_read) {
        *error = decoder->error;
        if (decoder->file->is_optional)
            say("left out: %s", error->message);
        gatherer->reading->files_left_out++;
        return decoder->file->is_optional;
    }
    drop_repeated_runs(gatherer, decoder);
    note_unfinished(&decoder->part, decoder->file->path);
    if (!decoder->part.runs.count)
        return true;
    if (gatherer->reading->list->files.count == 1)
        profile_take_over(gatherer->whole, &decoder->part);
    else
        profile_merge(gatherer->whole, &decoder->part);
    return true;
}

bool read_files(struct profile *whole, struct reading *reading, struct error *error)
{
    size_t cores = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    size_t width = cores < MOST_DECODERS ? cores + 1 : MOST_DECODERS;
    AUTO_FREE struct decoder *decoders = allocate(width, sizeof *decoders);
    struct gatherer gatherer = {.whole = whole, .reading = reading};
    size_t begun = reading->first;
    bool is_well = true;

    for (size_t next = begun; next < begun || (is_well && next < reading->end); next++) {
        for (; is_well && begun < MIN(reading->end, next + width); begun++)
            start_decoder(&decoders[begun % width], &gatherer, begun);
        struct decoder *decoder = &decoders[next % width];
        if (decoder->has_thread)
            pthread_join(decoder->thread, NULL);
        else
            decode(decoder);
        is_well = is_well && take_part(&gatherer, decoder, error) &&
                  (!reading->after_file ||
                   reading->after_file(reading->context, next + 1 - reading->first, error));
        profile_deinit(&decoder->part);
    }
    if (is_well && gatherer.repeated_runs)
        say("each run counts once; left out: %s",
            counted(gatherer.repeated_runs, "repeat", "repeats").text);
    map_deinit(&gatherer.taken_runs);
    return is_well;
}

char *missing_ranks(const struct profile *profile)
{
    AUTO_VECTOR VECTOR(uint64_t) ranks = {0};
    AUTO_VECTOR char_vector missing = {0};
    uint64_t expected = 0;
    size_t gaps = 0;

    vector_each (run, &profile->runs) {
        if (run->flags & RUN_HAS_RANK)
            vector_push(&ranks, run->rank);
        expected = MAX(expected, run->rank_count);
    }
    vector_push(&ranks, expected);
    vector_sort_by_key(&ranks);
    for (uint64_t i = 0, next = 0; i < ranks.count; next = ranks.items[i++] + 1) {
        if (ranks.items[i] <= next || gaps++ >= MOST_NAMED_GAPS)
            continue;
        text_format(&missing, "%s%zu", missing.count ? ", " : "", (size_t)next);
        if (ranks.items[i] > next + 1)
            text_format(&missing, "-%zu", (size_t)ranks.items[i] - 1);
    }
    return gaps ? format_text("%s%s", missing.items, gaps > MOST_NAMED_GAPS ? " and more" : "")
                : NULL;
}

bool check_whole(const struct profile *profile, struct error *error)
{
    AUTO_FREE char *missing = missing_ranks(profile);

    if (missing)
        say("ranks that are missing: %s", missing);
    return profile->runs.count || fail(error, "none of the profiles can be read");
}
