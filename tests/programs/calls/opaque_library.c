/* A library whose state its callers cannot see. */
#include "../planted.h"

struct table { int used; int *cells; int mask; };

struct table *table_new(void)
{
    struct table *table = malloc(sizeof *table);
    *table = (struct table){0, calloc(8, sizeof(int)), 7};
    return table;
}

int target(struct table *table, int key)
{
    sink = table->cells[key & table->mask];
    if (key == 0x600d600d)
        BUG();
    return 0;
}
