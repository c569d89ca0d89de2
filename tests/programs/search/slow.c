/* A call that takes a little longer than a second, and then ends. */
#include <time.h>
#include "../planted.h"

static double now(void)
{
    struct timespec moment;
    clock_gettime(CLOCK_MONOTONIC, &moment);
    return moment.tv_sec + moment.tv_nsec / 1e9;
}

void target(bool is_slow)
{
    for (double start = now(); is_slow && now() < start + 1.2;)
        sink++;
}

int main(void) { return target(false), 0; }
