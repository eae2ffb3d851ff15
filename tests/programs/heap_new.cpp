// Each form of new and delete, in a program or, as PLUGIN, in a library that is loaded later.
#include <cstdint>
#include <cstdio>
#include <dlfcn.h>
#include <new>

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the leaks are what is measured

struct alignas(128) Wide {
    char bytes[1280];
};

extern "C" {

// Keeps the compiler from leaving an allocation out.
static void *used(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

#ifdef PLUGIN
// Runs before the constructor of any preloaded library, if the program links this one.
__attribute__((constructor)) void plugin_starts()
{
    used(new char[4321]);
    delete[] static_cast<char *>(used(new char[1000]));
}
#else
__attribute__((noinline)) void news()
{
    delete static_cast<long *>(used(new long));
    delete[] static_cast<char *>(used(new char[100]));
    delete static_cast<Wide *>(used(new Wide));
    used(new (std::nothrow) char[30]);
    used(new Wide[2]);
}
#endif
}

#ifndef PLUGIN
int main(int count, char **arguments)
{
    news();
    if (count > 1 && !dlopen(arguments[1], RTLD_NOW))
        return 1;
    try {
        if (count > 2)
            used(new char[SIZE_MAX / 4 + count]);
    } catch (const std::bad_alloc &) {
        std::puts("bad_alloc");
    }
}
#endif
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)
