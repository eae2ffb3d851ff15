/* A server whose child gives itself a title, as PostgreSQL's do, and lives until input ends. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    size_t room = (size_t)(strchr(arguments[count - 1], '\0') - arguments[0]);

    if (fork() == 0) {
        memset(arguments[0], 0, room);
        snprintf(arguments[0], room, "titled: writer for alice ");
        for (char byte; read(STDIN_FILENO, &byte, 1) > 0;)
            continue;
        return 0;
    }
    return wait(NULL) < 0;
}
