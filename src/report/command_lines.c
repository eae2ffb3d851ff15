#include "report/command_lines.h"

#include "base/text.h"
#include "report/overview.h"

/* Takes the first word off a line. */
static uint32_t next_word(struct command_lines *lines, const char **line)
{
    size_t length = strcspn(*line, " ");
    uint32_t word = intern_bytes(&lines->words, *line, length);

    *line += length + strspn(*line + length, " ");
    return word;
}

static void count_word(struct command_lines *lines, uint32_t program, uint32_t word)
{
    uint64_t key = pair_key(program, word);

    map_put(&lines->lines_with, key, map_get(&lines->lines_with, key) + 1);
}

void command_lines_init(struct command_lines *lines, const struct profile *profile)
{
    CLEANUP(map_deinit) struct map seen = {0};

    *lines = (struct command_lines){0};
    interner_init(&lines->words);
    vector_each (process, &profile->processes) {
        const char *line = profile_text(profile, process->command);
        if (strlen(line) <= LONGEST_COMMAND || map_get(&seen, process->command))
            continue;
        map_put(&seen, process->command, true);
        uint32_t program = next_word(lines, &line);
        count_word(lines, program, 0);
        while (*line)
            count_word(lines, program, next_word(lines, &line));
    }
}

void command_lines_deinit(struct command_lines *lines)
{
    interner_deinit(&lines->words);
    map_deinit(&lines->lines_with);
}

char *short_command_line(struct command_lines *lines, const char *line)
{
    char_vector text = {0};

    if (strlen(line) <= LONGEST_COMMAND)
        return copy_text(line);
    uint32_t program = next_word(lines, &line);
    uint32_t line_count = map_get(&lines->lines_with, pair_key(program, 0));
    text_append(&text, base_name(interned(&lines->words, program)));
    while (*line) {
        uint32_t word = next_word(lines, &line);
        bool is_common =
            line_count > 1 && map_get(&lines->lines_with, pair_key(program, word)) > line_count / 2;
        if (!is_common || !ends_with(text.items, " …"))
            text_format(&text, " %s", is_common ? "…" : interned(&lines->words, word));
    }
    return text.items;
}
