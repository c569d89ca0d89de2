#include "../planted.h"

static int pair(void)
{
    char *volatile first = malloc(100);
    if (!first)
        return 1;
    char *volatile second = malloc(200);
    if (!second)
        return 1;
    free(first);
    free(second);
    return 0;
}

int main(void) { return pair(); }
