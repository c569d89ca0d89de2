/* The named arguments are mutated; the others arrive as they were, also from the stack. */
#include "../planted.h"

int target(int code, ...)
{
    va_list rest;
    va_start(rest, code);
    for (int expected = 1; expected <= 9; expected++)
        if (va_arg(rest, int) != expected)
            abort();
    if (va_arg(rest, double) != 2.5)
        abort();
    va_end(rest);
    if (code == 31337)
        BUG();
    return 0;
}

int main(void) { return target(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 2.5); }
