/* Switches sampling with sonde.h, or with HPCToolkit's calls. Prints whether it is on at each
 * stage. */
#include "common.h"

#include <sys/wait.h>

#ifdef HPCTOOLKIT
__attribute__((weak)) void hpctoolkit_sampling_start(void);
__attribute__((weak)) void hpctoolkit_sampling_stop(void);
__attribute__((weak)) int hpctoolkit_sampling_is_active(void);
#define sonde_start hpctoolkit_sampling_start
#define sonde_stop hpctoolkit_sampling_stop
#define sonde_is_active hpctoolkit_sampling_is_active
#else
#include <sonde.h>
#endif

SPINNER(before)
SPINNER(during)
SPINNER(after)

KEPT void *helper(void *unused)
{
    during(100);
    return unused;
}

int main(void)
{
    printf("%d", sonde_is_active());
    before(150);
    sonde_start();
    printf("%d", sonde_is_active());
    pthread_join(start_thread_with(helper, NULL), NULL);
    during(100);
    sonde_stop();
    printf("%d\n", sonde_is_active());
    if (fork() == 0) {
        after(100);
        _exit(0);
    }
    usleep(200000);
    after(100);
    return wait(NULL) < 0;
}
