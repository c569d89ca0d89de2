/* An inline definition with no external one links only if it is inlined. */
#include "../planted.h"

inline int twice(int value) { return 2 * value; }

static int target(int value)
{
    if (twice(value & 0xffff) == 0x1234)
        BUG();
    return 0;
}

int main(void) { return target(1); }
