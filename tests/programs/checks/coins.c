/* Each letter tosses a coin in a function of its own. With -DBUG, one more reads a value that nothing has written. */
#include <stdlib.h>
#include <sys/random.h>

static volatile int sink;

#define TOSS(name) \
    __attribute__((noinline)) static void name(void) { \
        unsigned char coin = 0; \
        if (getrandom(&coin, 1, 0) == 1 && coin & 1) \
            sink = __LINE__; \
    }

TOSS(a)
TOSS(b)
TOSS(c)
TOSS(d)
TOSS(e)
TOSS(f)
TOSS(g)
TOSS(h)
TOSS(i)
TOSS(j)
TOSS(k)
TOSS(l)

static void unset(void) {
    int *count = malloc(sizeof *count);
#ifndef BUG
    *count = 0;
#endif
    if (*count > 0)
        sink = 1;
    free(count);
}

int target(const char *text) {
    static void (*const ways[])(void) = {a, b, c, d, e, f, g, h, i, j, k, l, unset};
    ways[(unsigned char)text[0] % 13]();
    return 0;
}

int main(void) { return target("A"); }
