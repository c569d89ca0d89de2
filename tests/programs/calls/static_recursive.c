/* A static function that calls itself, and one of whose arguments never varies. */
#include "../planted.h"

static int target(int depth, int constant)
{
    if (constant == 0x7777777)
        BUG();
    return depth <= 0 || depth > 5 ? 0 : 1 + target(depth - 1, constant);
}

int main(void) { return target(3, 8) != 3; }
