// A second static function named same_name.
#include "common.h"

extern "C" {

static KEPT void same_name()
{
    BURN(200000);
}

void call_the_twin()
{
    same_name();
    STAY();
}
}
