/* The slot of `index` still holds a small number from an earlier call. With an argument, a real value comes first. */
#include <stdlib.h>

static int look(const int *table, int wanted, int starts_early)
{
    int index;
    if (starts_early)
        index = 1 << 30;
    index = wanted + 1;
    return table[index];
}

int main(int argc, char **argv)
{
    int *table = calloc(4, sizeof *table);
    look(table, 1, 0);
    return look(table, 3, argc > 1);
}
