/* A block is freed before the call, and its slot is not cleared. */
#include <stdlib.h>

static int *slots[2];

int target(int which) {
    return *slots[which & 1]; /* uses */
}

int main(void) {
    slots[0] = calloc(1, sizeof(int));
    slots[1] = calloc(1, sizeof(int)); /* allocates */
    free(slots[1]);                    /* frees */
    return target(0);
}
