#include "symbols/kernel.h"

#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "symbols/cache.h"

#include <inttypes.h>
#include <xxhash.h>

#define RUNNING_SYMBOLS "/proc/kallsyms"
/* kallsyms gives no sizes. An address further than this from a symbol is in code that has none. */
#define LARGEST_FUNCTION (128 * KIB)

/* The two entries of the cache. */
enum {
    SYMBOLS_KEY,
    NAMES_KEY,
};

struct kernel_symbol {
    uint64_t address;
    uint64_t name; /* an offset; zero for what is not a function */
};

struct listing {
    FILE *file;
    char *line;
    size_t capacity;
    uint64_t address;
    bool is_code;
    char *name;
    const char *module;
};

static void listing_deinit(struct listing *listing)
{
    close_stream(&listing->file);
    free(listing->line);
}

static bool next_symbol(struct listing *listing)
{
    while (listing->file && getline(&listing->line, &listing->capacity, listing->file) > 0) {
        struct bytes line = {.data = (uint8_t *)listing->line, .size = strlen(listing->line)};
        char *rest;
        listing->address = strtoull((const char *)without_byte_order_mark(line).data, &rest, 16);
        /* BPF programs come and go without changing the kernel's identity. */
        if (strlen(rest) < strlen(" T x") || strstr(rest, "[bpf]"))
            continue;
        listing->name = rest + strlen(" T ");
        listing->name[strcspn(listing->name, "\r\n")] = '\0';
        char *name_end = listing->name + strcspn(listing->name, "\t ");
        listing->module = name_end + strspn(name_end, "\t ");
        *name_end = '\0';
        listing->is_code = strchr("tTwW", rest[1]) && strcmp(listing->name, "_etext") != 0;
        return true;
    }
    return false;
}

uint64_t kernel_base(void)
{
    CLEANUP(listing_deinit) struct listing listing = {.file = fopen(RUNNING_SYMBOLS, "re")};

    while (next_symbol(&listing)) {
        if (listing.is_code)
            return listing.address;
    }
    return 0;
}

char *kernel_identity(void)
{
    AUTO_VECTOR char_vector text = {0};
    uint64_t hash = 0;
    char *rest = NULL;

    if (read_file("/proc/sys/kernel/random/boot_id", &text))
        hash = XXH3_64bits(text.items, text.count);
    if (read_file("/proc/modules", &text)) {
        for (char *line = strtok_r(text.items, "\n", &rest); line;
             line = strtok_r(NULL, "\n", &rest)) {
            const char *address = strstr(line, " 0x");
            hash = XXH3_64bits_withSeed(line, strcspn(line, " "), hash);
            hash = XXH3_64bits_withSeed(address, address ? strlen(address) : 0, hash);
        }
    }
    return format_text("%016" PRIx64, hash);
}

static bool read_listing(struct kernel_symbols *kernel, const char *path, uint64_t base)
{
    struct stat status;
    int descriptor = open_regular(path, &status);
    CLEANUP(listing_deinit)
    struct listing listing = {.file = descriptor < 0 ? NULL : fdopen(descriptor, "r")};

    kernel->symbols.count = 0;
    kernel->names.count = 0;
    if (!listing.file)
        return false;
    vector_push(&kernel->names, 0);
    while (next_symbol(&listing)) {
        struct kernel_symbol symbol = {.address = listing.address - base};
        if (starts_with(listing.name, "__pfx_")) /* padding before a function */
            continue;
        if (listing.is_code) {
            symbol.name = kernel->names.count;
            vector_append(&kernel->names, listing.name, strlen(listing.name) + 1);
            vector_append(&kernel->names, listing.module, strlen(listing.module) + 1);
        }
        vector_append(&kernel->symbols, &symbol, sizeof symbol);
    }
    sort_by_key(kernel->symbols.items, kernel->symbols.count / sizeof(struct kernel_symbol),
                sizeof(struct kernel_symbol));
    return true;
}

static void load_symbols(void *context)
{
    struct kernel_symbols *kernel = context;
    uint64_t base = kernel_base();
    struct cache cache;

    if (!base)
        return;
    AUTO_FREE char *identity = kernel_identity();
    cache_init(&cache, identity);
    if (!cache_get(&cache, SYMBOLS_KEY, &kernel->symbols) ||
        !cache_get(&cache, NAMES_KEY, &kernel->names)) {
        read_listing(kernel, RUNNING_SYMBOLS, base);
        cache_put(&cache, SYMBOLS_KEY, &kernel->symbols);
        cache_put(&cache, NAMES_KEY, &kernel->names);
    }
    cache_deinit(&cache);
}

void kernel_symbols_init(struct kernel_symbols *kernel)
{
    *kernel = (struct kernel_symbols){0};
    if (!try_within_memory(PRIORITY_SYMBOLS, load_symbols, kernel))
        kernel_symbols_deinit(kernel);
}

void kernel_symbols_deinit(struct kernel_symbols *kernel)
{
    vector_deinit(&kernel->symbols);
    vector_deinit(&kernel->names);
}

const char *kernel_symbol_at(const struct kernel_symbols *kernel, uint64_t address)
{
    const struct kernel_symbol *symbols = (const struct kernel_symbol *)kernel->symbols.items;
    size_t end =
        count_up_to(symbols, kernel->symbols.count / sizeof *symbols, sizeof *symbols, address);

    if (!end)
        return NULL;
    const struct kernel_symbol *symbol = &symbols[end - 1];
    if (!symbol->name || symbol->name >= kernel->names.count ||
        address - symbol->address > LARGEST_FUNCTION)
        return NULL;
    return (const char *)kernel->names.items + symbol->name;
}

bool kernel_symbols_read(struct kernel_symbols *kernel, const char *path)
{
    return read_listing(kernel, path, 0);
}

void kernel_symbols_read_running(struct kernel_symbols *kernel)
{
    uint64_t base = kernel_base();

    kernel_symbols_deinit(kernel);
    kernel_symbols_init(kernel);
    struct kernel_symbol *symbols = (struct kernel_symbol *)kernel->symbols.items;
    size_t count = kernel->symbols.count / sizeof *symbols;
    for (size_t i = 0; i < count; i++)
        symbols[i].address += base;
    sort_by_key(symbols, count, sizeof *symbols);
}

const char *kernel_symbol_module(const char *name)
{
    return name + strlen(name) + 1;
}

uint64_t kernel_symbol_address(const struct kernel_symbols *kernel, const char *module,
                               const char *name)
{
    const struct kernel_symbol *symbols = (const struct kernel_symbol *)kernel->symbols.items;

    for (size_t i = 0; i < kernel->symbols.count / sizeof *symbols; i++) {
        const char *candidate = (const char *)kernel->names.items + symbols[i].name;
        if (symbols[i].name && (!name || strcmp(candidate, name) == 0) &&
            strcmp(kernel_symbol_module(candidate), module) == 0)
            return symbols[i].address;
    }
    return 0;
}

/* The ID is too long to be among the notes' other bytes by chance. */
bool kernel_has_build_id(struct bytes build_id)
{
    AUTO_VECTOR char_vector notes = {0};

    return build_id.size >= sizeof(uint64_t) && read_file("/sys/kernel/notes", &notes) &&
           memmem(notes.items, notes.count, build_id.data, build_id.size);
}
