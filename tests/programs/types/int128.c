/* A 128-bit integer takes two registers. */
#include "../planted.h"

int target(int before, __int128 wide, int after)
{
    if ((int64_t)(wide >> 64) == 0x123456789) { sink++; if (after == 99) BUG(); }
    return 0;
}

int main(void) { return target(1, ((__int128)77 << 64) + 5, 2); }
