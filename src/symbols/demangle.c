#include "symbols/demangle.h"

#include "base/text.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

/* The demangler's stack grows with its input, and its output can grow exponentially. */
#define LONGEST_MANGLED_NAME (16 * KIB)
#define LONGEST_READABLE_NAME (64 * KIB)

#define FORTRAN_MODULE_MARK "_MOD_"

struct output {
    char_vector *text;
    jmp_buf too_long;
};

bool is_mangled(const char *name)
{
    return starts_with(name, "_Z") || starts_with(name, "_R") ||
           (starts_with(name, "__") && strstr(name + 2, FORTRAN_MODULE_MARK));
}

static bool is_copy_suffix(const char *text)
{
    static const char *const suffixes[] = {".cold",     ".isra", ".constprop",  ".part",  ".llvm",
                                           ".lto_priv", ".abi0", ".localalias", ".__uniq"};

    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        if (!starts_with(text, suffixes[i]))
            continue;
        const char *rest = text + strlen(suffixes[i]);
        if (!*rest || *rest == '.')
            return true;
    }
    return false;
}

static void collect(const char *piece, size_t length, void *context)
{
    struct output *output = context;

    if (output->text->count + length > LONGEST_READABLE_NAME)
        longjmp(output->too_long, 1);
    vector_append(output->text, piece, length);
}

static bool demangle_stem(const char *stem, char_vector *result)
{
    const int options = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP;
    struct output output = {.text = result};
    const char *mark = strstr(stem, FORTRAN_MODULE_MARK);

    if (starts_with(stem, "__") && mark > stem + 2) {
        text_format(result, "%.*s::%s", (int)(mark - stem - 2), stem + 2,
                    mark + strlen(FORTRAN_MODULE_MARK));
        return true;
    }
    if (strlen(stem) > LONGEST_MANGLED_NAME || setjmp(output.too_long))
        return false;
    if (rust_demangle_callback(stem, options, collect, &output))
        return true;
    result->count = 0;
    return cplus_demangle_v3_callback(stem, options | DMGL_NO_RECURSE_LIMIT, collect, &output);
}

void demangle(const char *name, char_vector *result)
{
    AUTO_FREE char *stem = copy_text(name);
    char *version = strchr(stem, '@');

    if (version && version > stem && !strchr(stem, '/'))
        *version = '\0';
    for (char *dot = strchr(stem, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (dot > stem && is_copy_suffix(dot)) {
            *dot = '\0';
            break;
        }
    }

    result->count = 0;
    if (is_mangled(stem)) {
        char *region = strstr(stem, "._omp_fn.");
        AUTO_FREE char *function = copy_text(stem);
        if (region)
            function[region - stem] = '\0';
        if (demangle_stem(function, result)) {
            text_append(result, region ? region : "");
            return;
        }
    }
    result->count = 0;
    text_append(result, stem);
}
