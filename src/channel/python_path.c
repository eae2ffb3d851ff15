#include "channel/python_path.h"

#include "channel/python_hook.h"
#include "channel/raw_files.h"

#define LONGEST_SEARCHED_SCRIPT 32768

/* Whether a shell's command in the text is "source" or ".". */
static bool sources_a_file(const char *text)
{
    bool begins_command = true;

    for (; *text; text++) {
        if (begins_command && (has_prefix(text, "source ") || has_prefix(text, ". ")))
            return true;
        if (begins_command && has_prefix(text, "then "))
            text += strlen("then");
        else if (*text != ' ' && *text != '\t')
            begins_command = strchr("\n;&|({", *text);
    }
    return false;
}

static bool text_uses_python_path(const char *text)
{
    return has_part(text, HOOK_VARIABLE) || sources_a_file(text);
}

bool script_uses_python_path(int descriptor)
{
    char text[1024];
    const size_t overlap = 32;

    for (size_t at = 0; at < LONGEST_SEARCHED_SCRIPT; at += sizeof text - overlap) {
        read_text_at(descriptor, text, sizeof text, at);
        if (!*text || text_uses_python_path(text))
            return *text;
    }
    return false;
}

static bool file_uses_python_path(int folder, const char *path)
{
    struct stat status = {0};
    int descriptor = is_regular(folder, path, &status) ? open_to_read(folder, path) : -1;

    if (descriptor < 0)
        return false;
    bool uses_it = script_uses_python_path(descriptor);
    system_call(SYS_close, descriptor);
    return uses_it;
}

/* The first word that is no option is the script, or its name. */
static bool shell_uses_python_path(char *const *words)
{
    while (*words && **words == '-')
        words++;
    return *words && (text_uses_python_path(*words) || file_uses_python_path(AT_FDCWD, *words));
}

/* The value of make's option in its usual spellings: -fFILE, -f FILE and --file=FILE. */
static const char *option_value(char *const *words, const char *letter, const char *name)
{
    for (; *words; words++) {
        if (has_prefix(*words, letter))
            return (*words)[strlen(letter)] ? *words + strlen(letter) : words[1];
        if (has_prefix(*words, name))
            return *words + strlen(name);
    }
    return NULL;
}

static bool make_uses_python_path(char *const *words)
{
    const char *folder_name = option_value(words, "-C", "--directory=");
    const char *file = option_value(words, "-f", "--file=");

    for (char *const *word = words; *word; word++) {
        if (has_part(*word, HOOK_VARIABLE))
            return true;
    }
    int folder = (int)system_call(SYS_openat, AT_FDCWD, folder_name ? folder_name : ".",
                                  O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool uses_it = file ? file_uses_python_path(folder, file)
                        : file_uses_python_path(folder, "GNUmakefile") ||
                              file_uses_python_path(folder, "makefile") ||
                              file_uses_python_path(folder, "Makefile");
    system_call(SYS_close, folder);
    return uses_it;
}

bool command_uses_python_path(const char *path, char *const *arguments)
{
    static const struct {
        const char *name;
        bool (*uses_python_path)(char *const *words);
    } readers[] = {
        {"sh", shell_uses_python_path},   {"bash", shell_uses_python_path},
        {"dash", shell_uses_python_path}, {"ksh", shell_uses_python_path},
        {"zsh", shell_uses_python_path},  {"make", make_uses_python_path},
        {"gmake", make_uses_python_path},
    };

    for (const char *slash; (slash = strchr(path, '/'));)
        path = slash + 1;
    for (size_t i = 0; i < sizeof readers / sizeof *readers; i++) {
        if (has_prefix(path, readers[i].name) && !path[strlen(readers[i].name)])
            return readers[i].uses_python_path(arguments + 1);
    }
    return false;
}
