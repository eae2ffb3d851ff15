/* Programs whose use of the heap is known. */
#include "common.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define PAGES(count) ((size_t)(count) * (size_t)getpagesize())
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Keeps the compiler from leaving an allocation out. */
static KEPT void *used(void *block)
{
    return block;
}

static inline __attribute__((always_inline)) void *inlined_leak(void)
{
    return used(malloc(333)); /* the inlined leak */
}

static KEPT void leak(void)
{
    for (int i = 0; i < 100; i++)
        used(malloc(1000));
    inlined_leak();
}

static KEPT void spike(void)
{
    void *first = used(calloc(3, 1000000));

    free(used(malloc(2000000)));
    free(first);
}

static KEPT void churn(long count, size_t size)
{
    for (long i = 0; i < count; i++)
        free(used(malloc(size)));
}

static void small(void)
{
    leak();
    spike();
    churn(500, 40);
}

static KEPT void aligned(void)
{
    void *block;

    CHECK(posix_memalign(&block, 64, 100) == 0 && (uintptr_t)block % 64 == 0);
    CHECK(posix_memalign(&block, 3, 7000) == EINVAL);
    used(aligned_alloc(256, 512));
    used(memalign(32, 20));
    free(used(valloc(3000)));
}

static KEPT void reallocates(void)
{
    volatile size_t too_much = SIZE_MAX / 4;
    void *volatile block = realloc(NULL, 10);

    block = realloc(block, 1000000);
    errno = 0;
    CHECK(!realloc(block, too_much) && errno == ENOMEM);
    CHECK(!reallocarray(block, too_much, too_much) && !used(calloc(too_much, too_much)));
    free(block);
    block = reallocarray(used(malloc(5)), 7, 100);
    CHECK(!realloc(block, too_much));
    used(realloc(used(malloc(50)), 0)); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
}

static KEPT void copies_text(void)
{
    errno = EDOM;
    free(used(strdup("five")));
    used(strdup("eleven ones"));
    CHECK(errno == EDOM);
}

static void families(void)
{
    aligned();
    reallocates();
    copies_text();
}

static KEPT char *maps(size_t pages)
{
    return used(mmap(NULL, PAGES(pages) - 1, READ_WRITE, ANONYMOUS, -1, 0));
}

static KEPT void remaps(char *start)
{
    CHECK(mremap(start, PAGES(5), PAGES(50), MREMAP_MAYMOVE) != MAP_FAILED);
}

static KEPT void maps_no_memory(void)
{
    CHECK(mmap(NULL, PAGES(1000), PROT_NONE, ANONYMOUS, -1, 0) != MAP_FAILED);
    CHECK(mmap(NULL, PAGES(1), PROT_READ, MAP_PRIVATE, open("/bin/sh", O_RDONLY), 0) != MAP_FAILED);
}

/* Of 100 pages, 10 are unmapped, 20 replaced by a reservation, and 5 moved. */
static void mappings(void)
{
    char *start = maps(100);

    CHECK(munmap(start + 1, PAGES(50)) == -1 && errno == EINVAL);
    CHECK(munmap(start + PAGES(10), PAGES(10)) == 0);
    CHECK(mmap(start + PAGES(80), PAGES(20), PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) !=
          MAP_FAILED);
    remaps(start + PAGES(30));
    maps_no_memory();
}

static KEPT void *frees_and_leaks(void *block)
{
    free(block);
    return used(malloc(77));
}

static KEPT void *hands_over(void)
{
    return used(malloc(5000));
}

static KEPT void in_child(void *inherited)
{
    free(inherited);
    used(malloc(999));
}

static void tasks(void)
{
    for (int i = 0; i < 300; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, frees_and_leaks, hands_over()) == 0);
        pthread_join(thread, NULL);
    }
    void *kept = hands_over();
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            in_child(kept);
            _exit(0);
        }
        wait(NULL);
    }
    execl("/proc/self/exe", "heap", "small", NULL);
    CHECK(0);
}

static KEPT void hoard(long count, size_t size)
{
    for (long i = 0; i < count; i++)
        used(malloc(size));
}

/* Always holds the last 20,000 blocks, so that no moment is a true peak. */
static KEPT void queue(long count)
{
    static void *blocks[20000];

    for (long i = 0; i < count; i++) {
        free(blocks[i % 20000]);
        blocks[i % 20000] = malloc(500);
    }
    for (long i = 0; i < 20000; i++)
        free(blocks[i]);
}

static KEPT void even_calls(void)
{
    churn(1, 24);
}

static KEPT void odd_calls(void)
{
    churn(1, 3000);
}

/* Too many calls to pick them all, with sizes that alternate in step. */
static void large(void)
{
    hoard(100000, 200);
    queue(3000000);
    for (long i = 0; i < 1000000; i++) {
        even_calls();
        odd_calls();
    }
}

static KEPT void first_phase(void)
{
    void *block = used(malloc(9000000));

    usleep(300000);
    free(block);
}

static KEPT void second_phase(void)
{
    used(malloc(2000000));
    usleep(300000);
}

static void phases(void)
{
    hoard(1, 1000000);
    first_phase();
    usleep(300000);
    second_phase();
}

static void is_killed(void)
{
    hoard(50, 100000);
    raise(SIGKILL);
}

static void waits(void)
{
    hoard(50, 100000);
    spike();
    getchar();
}

static KEPT void uses_jemalloc(void)
{
    void *(*allocate)(size_t, int) = dlsym(RTLD_DEFAULT, "mallocx");
    void *(*reallocate)(void *, size_t, int) = dlsym(RTLD_DEFAULT, "rallocx");
    void (*release)(void *, size_t, int) = dlsym(RTLD_DEFAULT, "sdallocx");

    puts(allocate ? "found" : "absent");
    if (allocate) {
        release(allocate(100, 0), 100, 0);
        reallocate(allocate(10, 0), 2000, 0);
    }
}

/* As jemalloc does where Rust links it in. */
static KEPT void rust_je_pages_map(void)
{
    used(mmap(NULL, PAGES(512), READ_WRITE, ANONYMOUS, -1, 0));
}

static KEPT void pairs(long count)
{
    for (long i = 0; i < count; i++)
        free(used(malloc(16 + (size_t)i % 32 * 16)));
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"small", small},
        {"families", families},
        {"mappings", mappings},
        {"tasks", tasks},
        {"large", large},
        {"phases", phases},
        {"waits", waits},
        {"is_killed", is_killed},
        {"uses_jemalloc", uses_jemalloc},
        {"has_prefixed_allocator", rust_je_pages_map},
    };

    CHECK(count > 1);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(arguments[1], scenarios[i].name) == 0)
            scenarios[i].run();
    }
    if (count > 2 && strcmp(arguments[1], "hoard") == 0)
        hoard(strtol(arguments[2], NULL, 10), 1000);
    if (count > 2 && strcmp(arguments[1], "pairs") == 0)
        pairs(strtol(arguments[2], NULL, 10));
    return 0;
}
