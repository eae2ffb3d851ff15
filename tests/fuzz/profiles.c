/* Every format that Sonde reads. What a reader accepts goes through one of the commands, since they
 * all trust a profile that has been read. */
#include "fuzz.h"

#include "base/file.h"
#include "cli/cli.h"
#include "formats/profile_file.h"
#include "profile/reader.h"
#include "profile/schema.h"

#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#define MOST_WORDS 8
#define FOLDER "exported"
#define LARGEST_CHUNK (64 * KIB)

static const struct use {
    int (*command)(int count, char **arguments);
    const char *options;
    bool takes_two;
} uses[] = {
    {command_info, "", false},
    {command_info, "--json", false},
    {command_report, "--by line,thread", false},
    {command_report, "--by loop --json", false},
    {command_report, "--by file,process --time 0.001:", false},
    {command_report, "--view top-down --loops --hide ^m", false},
    {command_report, "--view bottom-up --by module", false},
    {command_report, "--view hot-path --collapse n", false},
    {command_report, "--view ranks", true},
    {command_report, "--view ranks --json", false},
    {command_annotate, "--asm main", false},
    {command_diff, "--fail-above 5", true},
    {command_diff, "--scaling strong --json", true},
    {command_view, "--no-open -o /dev/null", false},
    {command_view, "--no-open -o /dev/null --diff", true},
    {command_merge, "-o /dev/null", true},
    {command_export, "-f pprof --by thread -o /dev/null", false},
    {command_export, "-f folded --by rank", false},
    {command_export, "-f firefox", false},
    {command_export, "-f callgrind", false},
    {command_export, "-f perf-script", false},
    {command_export, "-f svg", false},
    {command_export, "-f csv --by command", false},
    {command_export, "-f pmcstat-callgraph", false},
    {command_export, "-f pmcstat-annotate", false},
    {command_export, "-f pmcstat-annotate-cg", false},
    {command_export, "-f hpctoolkit -o " FOLDER "-database", false},
    {command_export, "-f gmon -o " FOLDER, false},
    {command_export, "-f hpcrun-flat -o " FOLDER, false},
};

static void remove_exported_files(void)
{
    AUTO_CLOSEDIR DIR *folder = opendir(FOLDER);

    for (struct dirent *entry; folder && (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
}

static void run_command(const struct use *use, const char *path)
{
    AUTO_FREE char *line =
        format_text("sonde %s %s %s", use->options, path, use->takes_two ? path : "");
    char *words[MOST_WORDS + 1] = {0};
    char *rest = line;
    int count = 0;

    while (count < MOST_WORDS && (words[count] = strtok_r(rest, " ", &rest)))
        count++;
    use->command(count, words);
    remove_exported_files();
}

void use_profile(const char *path, struct bytes input)
{
    run_command(&uses[XXH3_64bits(input.data, input.size) % COUNT_OF(uses)], path);
}

void fuzz_profile(struct bytes input)
{
    CLEANUP(profile_deinit) struct profile profile;
    const char *path = as_file(input);
    struct error error;

    profile_init(&profile);
    /* From the heap, since the sanitizer cannot see a read past the end of a mapped file. */
    if (parse_profile(
            &profile,
            &(struct foreign_file){.contents = input, .path = path, .modified_ns = UINT64_MAX},
            &error))
        use_profile(path, input);
}

static void append_chunk(byte_vector *file, uint32_t number, const uint8_t *plain, size_t size)
{
    uint8_t payload[ZSTD_COMPRESSBOUND(LARGEST_CHUNK)];
    size_t packed = ZSTD_compress(payload, sizeof payload, plain, size, 1);
    struct chunk_header header = chunk_header_for(number, payload, packed);

    vector_append(file, &header, sizeof header);
    vector_append(file, payload, packed);
}

size_t mutate_chunk(uint8_t *file, size_t size, size_t room, unsigned seed)
{
    struct cursor cursor = cursor_from((struct bytes){file, size}, sizeof(struct file_header));
    AUTO_VECTOR byte_vector changed = {0};
    struct chunk_header header;
    struct chunk_header chosen = {0};
    const uint8_t *payload = NULL;
    uint8_t plain[LARGEST_CHUNK];

    if (!is_sonde_file((struct bytes){file, size}))
        return 0;
    for (int seen = 1; cursor_copy(&cursor, &header, sizeof header); seen++) {
        const uint8_t *candidate = cursor_take(&cursor, header.size);
        if (candidate && rand_r(&seed) % seen == 0) {
            chosen = header;
            payload = candidate;
        }
    }
    size_t length = payload ? ZSTD_decompress(plain, sizeof plain, payload, chosen.size) : 0;
    if (!length || ZSTD_isError(length))
        return 0;

    /* Columns are sized, so most changes of length would be refused at once. */
    size_t longest = rand_r(&seed) % 4 ? length : sizeof plain;
    vector_append(&changed, file, (size_t)(payload - file) - sizeof header);
    append_chunk(&changed, chosen.table_number, plain, LLVMFuzzerMutate(plain, length, longest));
    vector_append(&changed, payload + chosen.size, size - (size_t)(payload - file) - chosen.size);
    if (changed.count > room)
        return 0;
    memcpy(file, changed.items, changed.count);
    return changed.count;
}
