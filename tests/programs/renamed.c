/* Takes each of its arguments in turn as its thread's name, and works under it. */
#include "common.h"

#include <sys/prctl.h>

SPINNER(work)

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        CHECK(prctl(PR_SET_NAME, arguments[i]) == 0);
        work(40);
    }
    return 0;
}
