/* The count behind the pointer says how large the array is, which is still NULL. */
#include "../planted.h"

void target(int *item_count, long **items, long value)
{
    *items = *items ? realloc(*items, (*item_count + 1) * sizeof **items) : malloc(sizeof **items);
    (*items)[(*item_count)++] = value;
}

int main(void)
{
    int count = 0;
    long *items = NULL;
    target(&count, &items, 5);
    free(items);
    return 0;
}
