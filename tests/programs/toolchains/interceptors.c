/* Overflows that ASan's helpers see, each picked by K. clang links those helpers into the program. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <arpa/inet.h>
#include <time.h>
#include <sys/uio.h>
volatile long sink;
void target(int n)
{
    char *block = memcpy(malloc(8), "12345678", 8), out[64];
    if (n == 77) switch (K) {
        case 1: sink = strtol(block, 0, 10); break;
        case 2: sscanf("0123456789abc", "%s", block); break;
        case 3: sink = memcmp(block, "12345678abcdef", n / 7); break;
        case 4: snprintf(out, 64, "%s!", block); break;
        case 5: sink = atoi(block); break;
        case 6: inet_pton(AF_INET6, "::1", block); break;
        case 7: sink = (long)memrchr(block, 'x', n); break;
        case 8: sink = (long)getcwd(block, 4000); break;
        case 9: { time_t t = 0; localtime_r(&t, (void *)block); } break;
        case 10: sink = (long)strcasestr(block, "zz"); break;
        case 11: { struct iovec v = {block, n}; sink = writev(1, &v, 1); } break;
    }
    free(block);
}
int main(void) { target(1); }
