/* Errors that no crash shows. -DBUG=N chooses one; with none, every function is correct. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef BUG
#define BUG 0
#endif

static volatile int sink;
static char *remembered;

struct padded {
    char tag;
    long value;
};

struct row {
    int before;
    char cells[4];
    int after[4];
};

struct growing {
    int length;
    short items[2];
};

static int on_stack(const char *text) {
    int first, second;
    if (sscanf(text, "s%d,%d", &first, &second) < (BUG == 1 ? 1 : 2))
        return 0;
    if (second > 59) /* reads the stack */
        sink = first;
    return 1;
}

static int on_heap(const char *text) {
    free(malloc(8));
    int *counts = malloc(2 * sizeof *counts); /* allocates */
    counts[0] = 1;
    if (BUG != 2 || text[1] != '!')
        counts[1] = 2;
    if (counts[1] > 0) /* reads the heap */
        sink = 1;
    free(counts);
    return 1;
}

static int copies_padding(const char *text) {
    struct padded *one = malloc(sizeof *one), other;
    one->tag = text[0];
    one->value = 1;
    memcpy(&other, one, sizeof other);
    free(one);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (now.tv_nsec >> 10 & 1)
        sink = other.tag;
    return 1;
}

static int indexes(const char *text) {
    struct row row = {0};
    row.cells[(unsigned char)text[1] % (BUG == 3 ? 6 : 4)] = 1; /* indexes */
    struct growing *list = calloc(1, sizeof *list + 256 * sizeof(short));
    list->items[(unsigned char)text[1]] = 1;
    free(list);
    return row.after[0];
}

char *target(const char *text) {
    /* This is lost in the test's own call too. */
    sink = *(volatile char *)calloc(1, 1);
    char *copy = strdup(text); /* copies */
    switch (text[0]) {
    case 's': on_stack(text); break;
    case 'h': on_heap(text); break;
    case 'p': copies_padding(text); break;
    case 'i': indexes(text); break;
    case 'k': remembered = copy; return NULL;
    case 'l':
        if (BUG != 4)
            free(copy);
        return NULL;
    }
    return copy;
}

int main(void) {
    free(target("s1,2"));
    return remembered != NULL;
}
