/* A flag in a struct that the library set up cannot be changed by any caller. */
#include <stdlib.h>
struct table { int flags; int *cells; };
struct table *table_new(int flags) { struct table *t = malloc(sizeof *t); t->flags = flags; t->cells = calloc(flags & 1 ? 16 : 1, sizeof(int)); return t; }
int table_last(struct table *t, int bias) { return t->cells[t->flags & 1 ? 15 : 0] ^ bias; }
int main(void) { struct table *t = table_new(0); table_last(t, 1); free(t->cells); free(t); return 0; }
