/* The data comes through a read callback. */
#include "track.h"
#include <assert.h>
#include <string.h>
struct source { const unsigned char *data; size_t size, at; };
static size_t from_memory(void *user, void *into, size_t size) {
    struct source *s = user;
    if (size > s->size - s->at) size = s->size - s->at;
    memcpy(into, s->data + s->at, size);
    s->at += size;
    return size;
}
int main(void) {
    static const unsigned char walk[] = {4, 4, 10, 20, 30, 40};
    struct source s = {walk, sizeof walk, 0};
    assert(track_distance(from_memory, &s) == 100);
    return 0;
}
