/* Threads that take a lock and wait for each other, under a timer whose signals they handle. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

unsigned long state[64];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static volatile int ticks;

void on_signal(int number) { ticks += number != 0; }

static void *work(void *argument) {
    for (long round = 0; round < 3; round++) {
        pthread_mutex_lock(&lock);
        state[0] = state[0] * 31 + (long)argument;
        pthread_mutex_unlock(&lock);
        for (volatile long spin = 0; spin < 40000; spin++)
            state[8 + (long)argument] += spin;
        pthread_kill(pthread_self(), SIGUSR1);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(void) {
    struct itimerval often = {{0, 20000}, {0, 2000}};
    pthread_t threads[3];
    signal(SIGALRM, on_signal);
    signal(SIGUSR1, on_signal);
    setitimer(ITIMER_REAL, &often, NULL);
    pause();
    pthread_barrier_init(&barrier, NULL, 3);
    for (long index = 0; index < 3; index++)
        pthread_create(&threads[index], NULL, work, (void *)index);
    for (int index = 0; index < 3; index++)
        pthread_join(threads[index], NULL);
    return ticks < 10;
}
