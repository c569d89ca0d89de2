/* The indices of a ring stay inside it. */
#include "../planted.h"

struct ring { int *slots; unsigned capacity, head, tail; };

int target(struct ring *ring, int value)
{
    ring->slots[ring->tail] = value;
    ring->tail = (ring->tail + 1) % ring->capacity;
    return sink = ring->slots[ring->head], 0;
}

int main(void) { return target(&(struct ring){calloc(8, sizeof(int)), 8, 2, 5}, 1); }
