/* /tmp/perf-PID.map, which Node, Python, Java and .NET can write. Each line has a start and a size
 * in hexadecimal, and a name. */
#include "runtimes/jit_names.h"

static char *usual_path(long pid)
{
    return format_text("/tmp/perf-%ld.map", pid);
}

static size_t parse_line(struct jit_names *names, struct jit_file *file, char *line, size_t size)
{
    char *end = memchr(line, '\n', size);
    struct jit_symbol symbol = {0};
    char *rest;

    (void)file;
    if (!end)
        return 0;
    *end = '\0';
    line[strcspn(line, "\r")] = '\0';
    symbol.start = strtoull(line, &rest, 16);
    symbol.size = strtoull(rest, &rest, 16);
    symbol.name = rest + strspn(rest, " \t");
    if (symbol.name > rest)
        jit_names_add(names, symbol);
    return (size_t)(end - line) + 1;
}

const struct jit_format perf_map_format = {
    .usual_path = usual_path,
    .parse = parse_line,
    .largest_entry = 64 * KIB,
};
