/* long double goes on the stack, in the x87 format. */
#include "../planted.h"

int target(int before, long double value)
{
    if (value < -1000.0L) { sink++; if (value > -9000.0L) { sink++; if (before == 42) BUG(); } }
    return 0;
}

int main(void) { return target(1, 1.5L); }
