/* A bool is flipped, and an enum takes each of its enumerators and nothing else. */
#include "../planted.h"

enum mode { SLOW = -3, PLAIN = 10, RARE = 70000 };

int target(bool flag, enum mode mode)
{
    if (mode != SLOW && mode != PLAIN && mode != RARE)
        abort();
    if (flag && mode == RARE)
        BUG();
    return 0;
}

int main(void) { return target(false, PLAIN); }
