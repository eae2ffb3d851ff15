/* A tiny JIT compiler, which names its code in a perf map or a jitdump file and then reuses the
 * address. */
#include "common.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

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

static FILE *open_map(void)
{
    char path[64];

    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    puts(path);
    fflush(stdout);
    unlink(path);
    FILE *map = fopen(path, "w");
    CHECK(map);
    return map;
}

static char *publish(FILE *map, char *code, const char *name)
{
    fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof loop, name);
    fflush(map);
    return code;
}

/* Each argument is a name, which gets the same time. */
SCENARIO(perf_map)
{
    FILE *map = open_map();

    for (; *arguments; arguments++)
        run_code(publish(map, compile(), *arguments), 100);
    fclose(map);
    usleep(100000);
}

/* As Java does. */
SCENARIO(map_at_exit)
{
    char *code = compile();

    run_code(code, 200);
    usleep(100000);
    publish(open_map(), code, "named at exit");
}

/* So many grandchildren run the code, once the process that named it has gone. */
SCENARIO(forked)
{
    int alive[2];

    CHECK(pipe(alive) == 0);
    if (fork() == 0) {
        char *code = publish(open_map(), compile(), "inherited");
        usleep(100000);
        for (long left = strtol(arguments[0], NULL, 10); left > 0; left--) {
            if (fork() == 0) {
                run_code(code, 100);
                usleep(100000);
                break;
            }
        }
        exit(0);
    }
    close(alive[1]);
    CHECK(read(alive[0], &(char){0}, 1) == 0 && wait(NULL) > 0);
}

/* Writes the code through one mapping of a file and runs it through another. The file is "memfd",
 * "deleted" or "kept". A second argument is the code's name. */
SCENARIO(double_mapped)
{
    int file = strcmp(arguments[0], "memfd") ? open("code.bin", O_RDWR | O_CREAT, 0600)
                                             : memfd_create("code", 0);

    if (strcmp(arguments[0], "deleted") == 0)
        unlink("code.bin");
    CHECK(ftruncate(file, 4096) == 0);
    char *writable = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    char *code = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    close(file);
    memcpy(writable + 64, loop, sizeof loop);
    __builtin___clear_cache(code, code + 4096);
    if (arguments[1])
        publish(open_map(), code + 64, arguments[1]);
    run_code(code + 64, 200);
    usleep(100000);
}

/* As Wine loads a Windows program whose sections are not on pages of its file: the header is
 * mapped, and the code is read into anonymous memory. */
SCENARIO(windows_program)
{
    const size_t page = (size_t)getpagesize();
    const uint32_t header[64] = {
        'M' | 'Z' << 8, [15] = 128, [32] = 'P' | 'E' << 8, [52] = 2 * page};
    int file = open("game.exe", O_RDWR | O_CREAT, 0600);
    char *image = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(write(file, header, sizeof header) > 0 &&
          mmap(image, page, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0) == image);
    memcpy(image + page, loop, sizeof loop);
    __builtin___clear_cache(image + page, image + 2 * page);
    CHECK(mprotect(image + page, page, PROT_READ | PROT_EXEC) == 0);
    run_code(image + page, 200);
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

MAIN(ENTRY(perf_map), ENTRY(map_at_exit), ENTRY(forked), ENTRY(double_mapped),
     ENTRY(windows_program), ENTRY(jit_dump), ENTRY(unnamed))
