/* Reads a list of songs from a file. */
#include <stdio.h>

struct playlist;

/* NULL if the file is no playlist. */
struct playlist *playlist_read(FILE *file);
/* The title of the song that was playing when the list was saved. */
const char *playlist_current(const struct playlist *list);
void playlist_free(struct playlist *list);
