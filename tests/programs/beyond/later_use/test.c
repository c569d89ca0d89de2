/* A call leaves a dangling pointer that a later one uses. */
#include "playlist.h"
#include <assert.h>
int main(void) {
    playlist *p = playlist_new();
    assert(playlist_append(p, "morning") == 0);
    assert(playlist_append(p, "noon") == 0);
    assert(playlist_append(p, "evening") == 0);
    assert(playlist_remove(p, 1) == 0);
    assert(playlist_append(p, "night") == 0);
    assert(playlist_count(p) == 3);
    playlist_free(p);
    return 0;
}
