/* Whether a program may work on PYTHONPATH, going by the text that it is about to run. A wrong yes
 * costs only the library's presence. Everything here is async-signal-safe and needs little stack.
 */
#pragma once

#include <stdbool.h>

/* The script names the variable, or sources a file that may. */
bool script_uses_python_path(int descriptor);

/* The program is a shell that is given such a script, or make with such a makefile. */
bool command_uses_python_path(const char *path, char *const *arguments);
