/* A catalog over a made-up tree of PMUs, in a temporary folder. */
#pragma once

#include "base/file.h"
#include "base/text.h"
#include "events/catalog.h"
#include "test.h"

#include <ftw.h>
#include <inttypes.h>

#define INTEL_FORMATS(pmu)                                                                         \
    pmu "/format/event config:0-7", pmu "/format/umask config:8-15",                               \
        pmu "/format/cmask config:24-31"

struct machine {
    char folder[32];
    struct catalog *catalog;
};

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static inline void machine_deinit(struct machine *machine)
{
    catalog_destroy(machine->catalog);
    nftw(machine->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Each line is a path, a space and the file's text, with ' for ". Those under files/ are event
 * files. */
static inline void machine_init(struct machine *machine, struct cpu_traits cpu,
                                const char *const *lines)
{
    struct error error;

    *machine = (struct machine){.folder = "/tmp/sonde-pmus-XXXXXX"};
    assert_non_null(mkdtemp(machine->folder));
    machine->catalog = catalog_create(&(struct catalog_options){
        .pmus_folder = machine->folder, .tables_folder = "/none", .cpu = cpu});
    for (; *lines; lines++) {
        int length = (int)strcspn(*lines, " ");
        AUTO_FREE char *path = format_text("%s/%.*s", machine->folder, length, *lines);
        AUTO_FREE char *folder = folder_of(path);
        assert_true(make_folders(folder, S_IRWXU, &error));
        FILE *file = fopen(path, "w");
        for (const char *at = *lines + length + 1; *at; at++)
            fputc(*at == '\'' ? '"' : *at, file);
        fclose(file);
        if (starts_with(*lines, "files/") && !catalog_add_file(machine->catalog, path, &error))
            fail_msg("%s", error.message);
    }
}

#define MACHINE(name, maker, ...)                                                                  \
    CLEANUP(machine_deinit) struct machine name;                                                   \
    machine_init(&name, (struct cpu_traits){maker, 3}, (const char *[]){__VA_ARGS__, NULL})
