/* Takes an interpreter's own frames out of a selection's stacks, so that their cost is that of the
 * script's line or the extension's function that they work for. */
#pragma once

#include "analysis/selection.h"

/* Does nothing to a profile with no script in it, where those frames are all that is known. */
void hide_interpreter(struct selection *selection);
