/* Two threads share a block, and one may free it while the other still uses it. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static int *volatile shared;
static volatile long sink;
__thread int own = 7;

static void *reader(void *unused) {
    own = 1;
    for (int round = 0; round < 200; round++) {
#ifdef FIXED
        int *copy = shared;
        if (copy)
            sink += *copy;
#else
        if (shared)
            sink += *shared; /* reads */
#endif
    }
    return unused;
}

static void *clearer(void *unused) {
    own = 2;
    for (int round = 0; round < 100; round++)
        sink++;
    shared = NULL; /* clears */
    return unused;
}

int main(void) {
    static int value = 1;
    pthread_t threads[2];
    shared = &value;
    pthread_create(&threads[0], NULL, reader, NULL);
    pthread_create(&threads[1], NULL, clearer, NULL);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    puts("joined");
    return 0;
}
