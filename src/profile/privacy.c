#include "profile/privacy.h"

#include "base/text.h"

#define QUOTE '\''

/* Commands are stored as a shell would read them. */
static size_t first_word_length(const char *command)
{
    bool is_quoted = false;
    size_t length = 0;

    for (; command[length] && (is_quoted || command[length] != ' '); length++) {
        if (command[length] == QUOTE && (is_quoted || !length || command[length - 1] != '\\'))
            is_quoted = !is_quoted;
    }
    return length;
}

/* A name is cut at its first blank if it is the start of the command line, and otherwise before the
 * first of the command's options in it. */
static uint32_t name_without_arguments(struct profile *profile, uint32_t name_string,
                                       uint32_t command_string)
{
    const char *name = profile_text(profile, name_string);
    const char *command = profile_text(profile, command_string);

    if (starts_with(command + (*command == QUOTE), name))
        return intern_bytes(&profile->strings, name, strcspn(name, " "));
    for (const char *word = name; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        bool is_option = (*word == '-' && length > 1) || memchr(word, '=', length);
        if (is_option && memmem(command, strlen(command), word, length))
            return intern_bytes(&profile->strings, name, word == name ? 0 : word - name - 1);
        word += length;
    }
    return name_string;
}

static void forget_run_arguments(struct profile *profile)
{
    AUTO_FREE bool *is_file_name = allocate(profile->runs.count, sizeof *is_file_name);

    /* An import with no command line of its own goes by its file's name. */
    vector_each (process, &profile->processes) {
        if (!process->pid && process->name == profile->runs.items[process->run].command)
            is_file_name[process->run] = true;
    }
    for (uint32_t id = 0; id < profile->runs.count; id++) {
        const char *command = profile_text(profile, profile->runs.items[id].command);
        uint32_t program = intern_bytes(&profile->strings, command, first_word_length(command));
        if (!is_file_name[id])
            profile_edit_run(profile, id)->command = program;
    }
}

void profile_forget_arguments(struct profile *profile)
{
    forget_run_arguments(profile);
    vector_each (thread, &profile->threads)
        thread->name = name_without_arguments(profile, thread->name,
                                              profile->processes.items[thread->process].command);
    vector_each (process, &profile->processes) {
        const char *command = profile_text(profile, process->command);
        /* A program that rewrites its title makes one quoted word of its whole command line. */
        size_t length = *command == QUOTE ? 0 : first_word_length(command);
        process->name = name_without_arguments(profile, process->name, process->command);
        process->command = intern_bytes(&profile->strings, command, length);
    }
}
