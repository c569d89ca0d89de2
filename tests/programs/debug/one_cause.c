/* A block is one byte short, and two functions write its last byte. */
#include <stdlib.h>

static volatile int sink;

__attribute__((noinline)) static char *make(size_t size) {
    size_t room = size - (size > 2); /* shrinks */
    return malloc(room);
}

__attribute__((noinline)) static void mark(char *copy, size_t size) { copy[size - 1] = 1; }
__attribute__((noinline)) static void clear(char *copy, size_t size) { copy[size - 1] = 0; }

int target(const char *data, size_t size) {
    if (size < 2)
        return 0;
    if (data[1] == 'x')
        sink = 1;
    char *copy = make(size);
    if (data[0] == 'm')
        mark(copy, size);
    if (data[0] == 'c')
        clear(copy, size);
    free(copy);
    return data[size - 1];
}

int main(void) { return target("ax", 2) != 'x'; }
