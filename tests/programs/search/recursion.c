/* Running out of stack is. */
#include "../planted.h"

int target(int depth)
{
    volatile char frame[2048];
    frame[0] = depth;
    return depth == 0x5151 ? target(depth) + frame[0] : 0;
}

int main(void) { return target(1); }
