/* `sonde doctor`: tries each thing that Sonde needs of the machine, and says what works and what
 * would permit more. */
#pragma once

#include <stdbool.h>

/* Prints to stdout. False if no engine works. */
bool examine_machine(bool as_json);
