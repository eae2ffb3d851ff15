#include "base/library_source.h"

#include "base/memory.h"

#include <string.h>

bool is_library_source(const char *path)
{
    /* A toolchain may be installed anywhere, so these need not begin the path. */
    static const char *const folders[] = {
        "/usr/include/", "/include/c++/", "/include/d/", "/rustc/",
        "/rust/deps/",   "/rustlib/src/", "/src/rustc-",
    };

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (strstr(path, folders[i]))
            return true;
    }
    return false;
}
