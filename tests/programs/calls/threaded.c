/* The call comes from a thread, and starts one itself. */
#include "../planted.h"

#include <pthread.h>

static void *check(void *value)
{
    if (*(int *)value == 98989898)
        BUG();
    return NULL;
}

void target(int value)
{
    pthread_t helper;
    pthread_create(&helper, NULL, check, &value);
    pthread_join(helper, NULL);
}

static void *work(void *unused) { return target(1), unused; }

int main(void)
{
    pthread_t worker;
    pthread_create(&worker, NULL, work, NULL);
    return pthread_join(worker, NULL);
}
