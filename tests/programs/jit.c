/* A tiny JIT compiler, which names its code in a perf map or a jitdump file and then reuses the
 * address. */
#include "common.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>

#ifdef __x86_64__
/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                     0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#else
/* 1: subs x0, x0, 1; b.ne 1b; ret */
static const uint32_t loop[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

static char *compile(void)
{
    char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(code + 64, loop, sizeof loop);
    __builtin___clear_cache(code, code + 4096);
    return code + 64;
}

KEPT void run_code(const char *code, double milliseconds)
{
    FOR_MILLISECONDS(milliseconds)((void (*)(long))code)(200000);
}

/* Each argument is a name, which gets the same time. */
SCENARIO(perf_map)
{
    char path[64];

    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    puts(path);
    unlink(path);
    FILE *map = fopen(path, "w");
    CHECK(map);
    for (; *arguments; arguments++) {
        char *code = compile();
        fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof loop, *arguments);
        fflush(map);
        run_code(code, 100);
    }
    fclose(map);
    usleep(100000);
}

static void announce(int file, const char *code, const char *name)
{
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t address, code_address, code_size, index;
    } load = {0,
              sizeof load + strlen(name) + 1 + sizeof loop,
              (uint64_t)(milliseconds_on(CLOCK_MONOTONIC) * 1e6),
              getpid(),
              getpid(),
              (uintptr_t)code,
              (uintptr_t)code,
              sizeof loop,
              0};

    CHECK(write(file, &load, sizeof load) > 0 && write(file, name, strlen(name) + 1) > 0 &&
          write(file, loop, sizeof loop) > 0);
}

SCENARIO(jit_dump)
{
    const uint32_t header[10] = {0x4a695444, 1, sizeof header, 0, 0, getpid()};
    char *code = compile();
    char path[64];

    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    int file = open(path, O_RDWR | O_CREAT, 0600);
    CHECK(write(file, header, sizeof header) > 0 &&
          mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED);
    for (int i = 0; i < 20; i++) {
        announce(file, code, "first tenant");
        run_code(code, 21);
        announce(file, code, "second tenant");
        run_code(code, 7);
    }
}

SCENARIO(unnamed)
{
    run_code(compile(), 300);
    usleep(100000);
}

MAIN(ENTRY(perf_map), ENTRY(jit_dump), ENTRY(unnamed))
