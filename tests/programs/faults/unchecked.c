/* Both callers allocate through one wrapper, and only the second forgets to check. */
#include "../planted.h"

static char *allocate(size_t size) { return malloc(size); }

static void careful(void)
{
    char *volatile block = allocate(8);
    if (block)
        block[0] = 1;
    free(block);
}

static void careless(void)
{
    char *volatile block = allocate(8);
    block[0] = 1;
    free(block);
}

int main(void)
{
    for (int round = 0; round < 3; round++)
        careful();
    careless();
    return 0;
}
