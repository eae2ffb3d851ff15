/* Under the default engine the library enters Python processes, and no others but the scripts
 * that work on PYTHONPATH. */
#pragma once

#include "base/vector.h"

/* Adds the settings for the command's environment: those that preload the library, if the command
 * is Python, and otherwise the hook for any Python that it starts. They are from malloc. */
void add_python_settings(text_vector *settings, char *const *command, const char *library,
                         const char *channel);
