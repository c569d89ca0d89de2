/* Uses much of the world outside, and says so if that has behaved. */
#define _GNU_SOURCE
#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int ticks;
static void tick(int number) { ticks += number != 0; }

static void timers(void) {
    struct itimerval fast = {{0, 50}, {0, 50}}, off = {0};
    struct itimerspec soon = {.it_value.tv_nsec = 1000000};
    unsigned long count;
    signal(SIGALRM, tick);
    ualarm(5000, 0);
    assert(pause() == -1 && ticks == 1);
    setitimer(ITIMER_REAL, &fast, NULL);
    while (ticks < 20) {}
    setitimer(ITIMER_REAL, &off, NULL);
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &soon, NULL);
    assert(read(timer, &count, sizeof count) == sizeof count && count == 1);
}

static void signal_descriptor(void) {
    struct signalfd_siginfo info;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    sigprocmask(SIG_BLOCK, &set, NULL);
    struct pollfd ready = {signalfd(-1, &set, 0), POLLIN, 0};
    raise(SIGUSR2);
    assert(poll(&ready, 1, 1000) == 1);
    assert(read(ready.fd, &info, sizeof info) == sizeof info && info.ssi_signo == SIGUSR2);
}

static void views_and_children(void) {
    int file = memfd_create("views", 0), pair[2], status;
    char word[8] = "";
    assert(ftruncate(file, 4096) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    volatile char *first = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    volatile char *second = mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0);
    first[0] = 5;
    assert(second[0] == 5);
    if (fork() == 0) {
        first[1] = 6;
        _exit(write(pair[1], "child", 6));
    }
    assert(read(pair[0], word, sizeof word) == 6 && strcmp(word, "child") == 0);
    assert(wait(&status) > 0 && WEXITSTATUS(status) == 6 && second[1] == 6);
    assert(WEXITSTATUS(system("exit 3")) == 3);
}

int main(void) {
    timers();
    signal_descriptor();
    views_and_children();
    puts("all is well");
    return 0;
}
