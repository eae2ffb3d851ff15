#include "base/text.h"
#include "channel/channel.h"
#include "cli/cli.h"
#include "cli/suggestion.h"

#include <errno.h>

/* A word may have one slip for so many letters, and still be taken for a command. */
#define LETTERS_A_SLIP 3

static const struct command {
    const char *name;
    int (*run)(int count, char **arguments);
    const char *summary; /* NULL for one that users do not run */
} commands[] = {
    {"record", command_record, "Profile a command, and print the top of the report"},
    {"report", command_report, "Show where the cost is: by function, call path, line or thread"},
    {"annotate", command_annotate, "Show a function's source or instructions with their cost"},
    {"view", command_view, "Write one HTML page with a flame graph, source and a timeline"},
    {"diff", command_diff, "Compare two profiles, or fail a build that got slower"},
    {"stat", command_stat, "Count events"},
    {"top", command_top, "Watch the busiest functions, live"},
    {"events", command_events, "List the events that can be counted or sampled"},
    {"info", command_info, "Say what was recorded and how far to trust it"},
    {"export", command_export, "Write a profile in another tool's format"},
    {"merge", command_merge, "Join or convert profiles into one file"},
    {"doctor", command_doctor, "Say what this machine permits, and what would permit more"},
    {SERVE_COMMAND, command_serve_preload, NULL},
};

static void print_help(FILE *stream)
{
    fputs("Usage: sonde COMMAND [OPTION...]\n"
          "Shows where an unmodified, optimized program spends its time.\n\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (commands[i].summary)
            fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
    }
    fputs("\n`sonde COMMAND --help` lists a command's options.\n\n"
          "Examples:\n"
          "  sonde record -- ./app\n"
          "  sonde record --wall -- ./server\n"
          "  sonde report\n",
          stream);
}

static const struct command *command_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    }
    return NULL;
}

/* The command that a word is a slip for, or the start of; NULL if it is none's. */
static const char *nearest_command(const char *word)
{
    const char *nearest = NULL;
    size_t least = strlen(word) / LETTERS_A_SLIP + 1;

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        bool is_start = strlen(word) >= LETTERS_A_SLIP && starts_with(commands[i].name, word);
        size_t distance = is_start ? 1 : typing_distance(word, commands[i].name);
        if (commands[i].summary && distance < least) {
            nearest = commands[i].name;
            least = distance;
        }
    }
    return nearest;
}

static void explain_unknown_command(const char *word)
{
    const char *meant = in_place_of_perf(word) ? in_place_of_perf(word) : nearest_command(word);

    if (meant)
        say("there is no command '%s'; `sonde --help` lists them. Try: sonde %s", word, meant);
    else if (*word == '-')
        say("a command comes before '%s', as in `sonde record %s`; `sonde --help` lists them", word,
            word);
    else
        say("there is no command '%s'; `sonde --help` lists them. To profile a program: sonde "
            "record -- %s",
            word, word);
}

static int dispatch(int count, char **arguments)
{
    static char full_name[32];
    const char *word = count > 1 ? arguments[1] : "";
    bool wants_help = !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
    const struct command *command = command_named(wants_help && count > 2 ? arguments[2] : word);

    if (command) {
        snprintf(full_name, sizeof full_name, "sonde %s", command->name);
        arguments[1] = full_name;
        wants_help |= count > 2 && strcmp(arguments[2], "-h") == 0;
        return wants_help ? command->run(2, (char *[]){full_name, "--help", NULL})
                          : command->run(count - 1, arguments + 1);
    }
    if (wants_help) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (!strcmp(word, "--version") || !strcmp(word, "-V")) {
        puts(argp_program_version);
        return EXIT_SUCCESS;
    }
    if (*word)
        explain_unknown_command(word);
    else
        print_help(stderr);
    return EXIT_USAGE;
}

int main(int count, char **arguments)
{
    argp_err_exit_status = EXIT_USAGE;
    int status = count && !strcmp(base_name(arguments[0]), "hpcrun-flat")
                     ? command_hpcrun_flat(count, arguments)
                     : dispatch(count, arguments);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("cannot write the output: %s", strerror(errno));
        return status ? status : EXIT_FAILURE;
    }
    return status;
}
