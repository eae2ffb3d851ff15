#include "symbols/demangle.h"

#include "base/text.h"

#include <ctype.h>
#include <setjmp.h>

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* where Red Hat has it */
#endif

/* The demangler's stack grows with its input, and its output can grow exponentially. */
#define LONGEST_MANGLED_NAME (16 * KIB)
#define LONGEST_READABLE_NAME (64 * KIB)

#define FORTRAN_MODULE_MARK "_MOD_"
#define OCAML_PREFIX "caml"

/* A name in D may refer back to its own types, and every few such references can double it. */
#define MAX_D_TYPE_REFERENCES 32

struct output {
    char_vector *text;
    jmp_buf too_long;
};

static bool is_fortran(const char *name)
{
    return starts_with(name, "__") && name[2] && strstr(name + 3, FORTRAN_MODULE_MARK);
}

static bool is_d(const char *name)
{
    return starts_with(name, "_D") && (isdigit((unsigned char)name[2]) || !strcmp(name, "_Dmain"));
}

/* A module's name, then `__`, or `.` since OCaml 5.1. The runtime's C functions begin `caml_`. */
static bool is_ocaml(const char *name)
{
    return starts_with(name, OCAML_PREFIX) && isupper((unsigned char)name[strlen(OCAML_PREFIX)]) &&
           (strstr(name, "__") || strchr(name, '.'));
}

bool is_mangled(const char *name)
{
    return starts_with(name, "_Z") || starts_with(name, "_R") || is_fortran(name) || is_d(name) ||
           is_ocaml(name);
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

static void demangle_fortran(const char *stem, char_vector *result)
{
    const char *module = stem + strlen("__");
    const char *mark = strstr(module + 1, FORTRAN_MODULE_MARK);

    text_format(result, "%.*s::%s", (int)(mark - module), module,
                mark + strlen(FORTRAN_MODULE_MARK));
}

/* The number at the end stays, since it tells a module's many `loop` and `fun` apart. */
static void demangle_ocaml(const char *stem, char_vector *result)
{
    for (const char *at = stem + strlen(OCAML_PREFIX); *at; at++) {
        char letter = *at;
        if (starts_with(at, "__")) {
            letter = '.';
            at++;
        } else if (*at == '$' && at[1] >= '2' && at[1] <= '7' && isxdigit((unsigned char)at[2])) {
            letter = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16); /* an operator */
            at += 2;
        }
        text_append_bytes(result, &letter, 1);
    }
}

/* A reference is `Q` and a distance in base 26, whose last digit is in lower case. One that leads
 * to a digit repeats a plain identifier. */
static size_t count_d_type_references(const char *name)
{
    size_t count = 0;

    for (const char *mark = name; (mark = strchr(mark + 1, 'Q'));) {
        size_t limit = (size_t)(mark - name);
        size_t distance = 0;
        const char *digit = mark + 1;
        for (; isupper((unsigned char)*digit) && distance <= limit; digit++)
            distance = distance * 26 + (size_t)(*digit - 'A');
        distance = distance * 26 + (size_t)(*digit - 'a');
        count += distance <= limit && !isdigit((unsigned char)*(mark - distance));
    }
    return count;
}

static bool demangle_d(const char *stem, char_vector *result)
{
    if (strlen(stem) > LONGEST_MANGLED_NAME ||
        count_d_type_references(stem) > MAX_D_TYPE_REFERENCES)
        return false;
    AUTO_FREE char *readable = dlang_demangle(stem, DMGL_PARAMS);
    if (!readable || strlen(readable) > LONGEST_READABLE_NAME)
        return false;
    text_append(result, readable);
    return true;
}

static bool demangle_rust_or_cpp(const char *stem, char_vector *result)
{
    const int options = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP;
    struct output output = {.text = result};

    if (strlen(stem) > LONGEST_MANGLED_NAME || setjmp(output.too_long))
        return false;
    if (rust_demangle_callback(stem, options, collect, &output))
        return true;
    result->count = 0;
    return cplus_demangle_v3_callback(stem, options | DMGL_NO_RECURSE_LIMIT, collect, &output);
}

static bool demangle_stem(const char *stem, char_vector *result)
{
    if (is_fortran(stem))
        demangle_fortran(stem, result);
    else if (is_ocaml(stem))
        demangle_ocaml(stem, result);
    else
        return is_d(stem) ? demangle_d(stem, result) : demangle_rust_or_cpp(stem, result);
    return true;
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
