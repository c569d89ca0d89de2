/* The library's own test. It passes. */
#include "playlist.h"
#include <assert.h>
#include <string.h>

int main(void)
{
    FILE *file = tmpfile();
    fputs("SONGS\2\1First light\nLow tide\n", file);
    rewind(file);
    struct playlist *list = playlist_read(file);
    assert(list && strcmp(playlist_current(list), "Low tide\n") == 0);
    playlist_free(list);
    fclose(file);
    puts("ok");
    return 0;
}
