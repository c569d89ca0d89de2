/* An array of numbers grows with its count. */
#include "../planted.h"

int target(const int *values, size_t count)
{
    volatile int copy[16];
    for (size_t i = 0; i < count; i++)
        copy[i] = values[i];
    return count ? copy[0] * 0 : 0;
}

int main(void) { return target((int[]){1, 2, 3}, 3); }
