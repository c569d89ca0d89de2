/* A call that goes through libc, the allocator, the kernel, the clock and a signal handler, and then returns. */
#include "../planted.h"
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

unsigned long state[64];

static int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

static void on_signal(int number) { state[0] += number; }

int target(int rounds)
{
    jmp_buf again;
    signal(SIGUSR1, on_signal);
    for (volatile int round = 0; round < rounds; round++) {
        int numbers[32], file = open("/proc/self/stat", O_RDONLY);
        struct timespec now;
        char *large = malloc(300000);
        char *mapped = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        clock_gettime(CLOCK_MONOTONIC, &now);
        sink = getrandom(numbers, sizeof numbers, 0) + read(file, &state[32], 64);
        close(file);
        for (int i = 0; i < 32; i++)
            numbers[i] &= 0xffff;
        qsort(numbers, 32, sizeof *numbers, compare);
        memset(large, numbers[3], 300000);
        mapped[0] += large[1000];
        raise(SIGUSR1);
        if (!setjmp(again))
            longjmp(again, 1);
        state[1 + round % 30] += now.tv_nsec + __rdtsc() + mapped[0] + (long)(numbers[0] / 3.0L);
        printf("round %d\n", round);
        munmap(mapped, 8192);
        free(large);
    }
    return 0;
}

int main(void) { return target(3); }
