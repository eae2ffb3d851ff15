/* libFuzzer's entry points. SONDE_FUZZ names the parser. */
#include "fuzz.h"

#include "base/file.h"

#include <sys/mman.h>
#include <unistd.h>

static const struct {
    const char *name;
    void (*run)(struct bytes input);
} parsers[] = {
    {"profile", fuzz_profile},       {"unwinding", fuzz_unwinding}, {"expression", fuzz_expression},
    {"symbols", fuzz_symbols},       {"jit-names", fuzz_jit_names}, {"event-list", fuzz_event_list},
    {"event-file", fuzz_event_file}, {"formula", fuzz_formula},     {"database", fuzz_database},
};

static void (*chosen)(struct bytes input);
static int input_file;

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    const char *name = getenv("SONDE_FUZZ");

    (void)count;
    (void)arguments;
    for (size_t i = 0; name && i < COUNT_OF(parsers); i++)
        chosen = strcmp(name, parsers[i].name) ? chosen : parsers[i].run;
    if (!chosen) {
        fputs("SONDE_FUZZ names no parser\n", stderr);
        exit(2);
    }
    input_file = memfd_create("input", MFD_CLOEXEC);
    return 0;
}

const char *as_file(struct bytes input)
{
    static char path[32];

    if (ftruncate(input_file, 0) != 0 ||
        pwrite(input_file, input.data, input.size, 0) != (ssize_t)input.size)
        abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", input_file);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    chosen((struct bytes){data, size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    size_t new_size = seed % 16 ? mutate_chunk(data, size, room, seed) : 0;

    return new_size ? new_size : LLVMFuzzerMutate(data, size, room);
}
