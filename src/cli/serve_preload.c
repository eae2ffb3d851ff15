#include "cli/cli.h"
#include "session/detached.h"

int command_serve_preload(int count, char **arguments)
{
    pid_t pid = count == 3 ? (pid_t)strtol(arguments[1], NULL, 10) : 0;
    struct error error;

    if (pid <= 0) {
        say("this command is for libsonde.so to run");
        return EXIT_USAGE;
    }
    return record_detached(pid, arguments[2], &error) ? EXIT_SUCCESS : report_failure(&error);
}
