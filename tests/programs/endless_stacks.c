/* Runs steadily until out.sonde has some samples. Then it takes a new, deep call path every time,
 * until the recorder writes to the file "errors". It makes the file "ended" a moment after that. */
#include "common.h"

#include <fcntl.h>
#include <sys/stat.h>

SPINNER(steady)

static unsigned long state = 1;

KEPT void descend(int depth)
{
    state = state * 6364136223846793005U + 1;
    if (!depth) {
        BURN(20000);
    } else if (state >> 63) {
        descend(depth - 1);
        STAY();
    } else {
        descend(depth - 2 + (depth == 1));
        STAY();
        state++;
    }
}

static long size_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_size : 0;
}

int main(void)
{
    while (size_of("out.sonde") < 1000)
        steady(20);
    while (!size_of("errors"))
        descend(3000);
    usleep(300000);
    return creat("ended", 0644) < 0;
}
