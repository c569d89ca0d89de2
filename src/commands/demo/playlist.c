/* A small library with one bug. A file has "SONGS", two numbers of one byte each, and then the titles. */
#include "playlist.h"
#include <stdlib.h>
#include <string.h>

struct playlist {
    int count, current;
    char **titles;
};

struct playlist *playlist_read(FILE *file)
{
    unsigned char header[7];
    if (fread(header, 1, 7, file) != 7 || memcmp(header, "SONGS", 5) != 0)
        return NULL;
    int count = header[5], current = header[6];
    if (count == 0 || current > count)
        return NULL;
    struct playlist *list = malloc(sizeof *list);
    *list = (struct playlist){count, current, calloc(count, sizeof(char *))};
    for (int i = 0; i < count; i++) {
        char line[80];
        list->titles[i] = strdup(fgets(line, sizeof line, file) ? line : "untitled\n");
    }
    return list;
}

const char *playlist_current(const struct playlist *list)
{
    return list->titles[list->current];
}

void playlist_free(struct playlist *list)
{
    for (int i = 0; i < list->count; i++)
        free(list->titles[i]);
    free(list->titles);
    free(list);
}
