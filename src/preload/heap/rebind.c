/* Redirects a library's functions after it has been loaded: in its symbol table, for calls that the
 * loader has yet to bind, and in the tables of addresses that it has filled in. Both may be
 * read-only, and writing through /proc changes no page's protection. */
#include "preload/heap/heap.h"

#include <link.h>
#include <string.h>

static uintptr_t dynamic_value(const struct link_map *file, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = file->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    }
    return 0;
}

/* The loader adds the file's base to these, unless they are read-only. */
static const void *dynamic_table(const struct link_map *file, ElfW(Sxword) tag)
{
    uintptr_t value = dynamic_value(file, tag);

    return (const void *)(value && value < file->l_addr ? value + file->l_addr : value);
}

static const char *symbol_name(const struct link_map *file, size_t index)
{
    const ElfW(Sym) *symbols = dynamic_table(file, DT_SYMTAB);

    return (const char *)dynamic_table(file, DT_STRTAB) + symbols[index].st_name;
}

/* One past the last symbol that the file's hash table has. */
static size_t count_symbols(const struct link_map *file)
{
    const uint32_t *gnu = dynamic_table(file, DT_GNU_HASH);
    const uint32_t *classic = dynamic_table(file, DT_HASH);

    if (!gnu)
        return classic ? classic[1] : 0;
    uint32_t bucket_count = gnu[0];
    uint32_t first_hashed = gnu[1];
    const uint32_t *buckets = gnu + 4 + gnu[2] * (sizeof(ElfW(Addr)) / sizeof *gnu);
    uint32_t last = 0;

    for (uint32_t i = 0; i < bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    while (last && !(buckets[bucket_count + last - first_hashed] & 1))
        last++;
    return last + 1;
}

struct rebinder {
    const struct rebinding *rebindings;
    size_t count;
    int memory; /* the descriptor */
    bool has_failed;
};

static const struct rebinding *rebinding_for(const struct rebinder *rebinder, const char *name)
{
    for (size_t i = 0; i < rebinder->count; i++) {
        if (strcmp(rebinder->rebindings[i].name, name) == 0)
            return &rebinder->rebindings[i];
    }
    return NULL;
}

static void overwrite(struct rebinder *rebinder, const void *word, uintptr_t value)
{
    rebinder->has_failed |=
        system_call(SYS_pwrite64, rebinder->memory, &value, sizeof value, word) != sizeof value;
}

static void rebind_symbols(struct rebinder *rebinder, const struct link_map *library)
{
    const ElfW(Sym) *symbols = dynamic_table(library, DT_SYMTAB);

    for (size_t i = 0, count = count_symbols(library); i < count; i++) {
        if (symbols[i].st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbols[i].st_info) != STT_FUNC)
            continue;
        const struct rebinding *rebinding = rebinding_for(rebinder, symbol_name(library, i));
        if (rebinding && !*rebinding->original) {
            *rebinding->original = (void *)(library->l_addr + symbols[i].st_value);
            overwrite(rebinder, &symbols[i].st_value,
                      (uintptr_t)rebinding->wrapper - library->l_addr);
        }
    }
}

static bool is_original(const struct rebinder *rebinder, const void *address)
{
    for (size_t i = 0; address && i < rebinder->count; i++) {
        if (*rebinder->rebindings[i].original == address)
            return true;
    }
    return false;
}

static void rebind_slots(struct rebinder *rebinder, const struct link_map *file,
                         ElfW(Sxword) table_tag, ElfW(Sxword) size_tag)
{
    const ElfW(Rela) *relocations = dynamic_table(file, table_tag);
    size_t count = relocations ? dynamic_value(file, size_tag) / sizeof *relocations : 0;

    for (size_t i = 0; i < count; i++) {
        void **slot = (void **)(file->l_addr + relocations[i].r_offset);
        size_t symbol = ELF64_R_SYM(relocations[i].r_info);
        if (!symbol || (uintptr_t)slot % sizeof *slot || !is_original(rebinder, *slot))
            continue;
        const struct rebinding *rebinding = rebinding_for(rebinder, symbol_name(file, symbol));
        if (rebinding && *rebinding->original == *slot)
            overwrite(rebinder, slot, (uintptr_t)rebinding->wrapper);
    }
}

bool rebind(const struct link_map *library, const struct rebinding *rebindings, size_t count)
{
    struct rebinder rebinder = {
        .rebindings = rebindings,
        .count = count,
        .memory = (int)system_call(SYS_openat, AT_FDCWD, "/proc/self/mem", O_WRONLY | O_CLOEXEC)};
    const struct link_map *file = library;

    if (rebinder.memory < 0)
        return false;
    rebind_symbols(&rebinder, library);
    while (file->l_prev)
        file = file->l_prev;
    for (; file; file = file->l_next) {
        if (file != library) {
            rebind_slots(&rebinder, file, DT_RELA, DT_RELASZ);
            rebind_slots(&rebinder, file, DT_JMPREL, DT_PLTRELSZ);
        }
    }
    system_call(SYS_close, rebinder.memory);
    return !rebinder.has_failed;
}
