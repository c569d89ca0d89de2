/* Running out of memory is not the function's bug. */
#include "../planted.h"

int target(unsigned char mode)
{
    while (mode == 9)
        *(volatile char *)malloc(64 << 20) = 1;
    return 0;
}

int main(void) { return target(1); }
