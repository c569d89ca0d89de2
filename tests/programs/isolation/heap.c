/* Uses the heap in every way. With -DBUG=N, one use is wrong, and only for an edited argument. */
#define _GNU_SOURCE
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef BUG
#define BUG 0
#endif

static volatile char sink;

void target(const unsigned char *data, size_t size) {
    int bug = size > 0 && data[0] == 'x' ? BUG : 0;
    size_t length = 1 + (size > 1 ? data[1] * 37 : 0);
    volatile char *zeros = calloc(length, 1), *block = malloc(length), *large = malloc(3 << 20);
    for (size_t index = 0; index < length; index += 7)
        if (zeros[index]++)
            abort();
    memset((void *)block, 5, length);
    volatile char *moved = realloc((void *)block, 2 * length);
    if (moved[length - 1] != 5 || malloc_usable_size((void *)moved) != 2 * length)
        abort();
    switch (bug) {
    case 1: sink = block[0]; break;
    case 2: sink = moved[2 * length]; break;
    case 3: sink = zeros[-1]; break;
    case 4: free((void *)block); break;
    case 5: free((void *)(moved + 1)); break;
    }
    if (size > 2 && data[2] == 'r')
        moved = reallocarray((void *)moved, length, 3);
    free((void *)moved);
    free((void *)zeros);
    free((void *)large);
}

int main(void) {
    target((const unsigned char *)"abc", 3);
    return 0;
}
