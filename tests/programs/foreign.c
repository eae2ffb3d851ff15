/* A program for any C library: works for a while, and then runs the command that it is given. */
#include "common.h"

SPINNER(spin)

int main(int count, char **arguments)
{
    spin(100);
    puts("ran");
    fflush(stdout);
    return count > 1 ? execvp(arguments[1], arguments + 1) : 0;
}
