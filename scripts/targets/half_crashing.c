/* Crashes on half of its inputs, by turns through ASan, a signal and a failed assertion. */
#include <assert.h>
#include <stdlib.h>

int check(unsigned value)
{
    volatile char *block = malloc(8);
    if (__builtin_parity(value)) {
        assert(value % 3 != 0);
        block[value % 3 == 1 ? 8 : 1L << 40] = 1;
    }
    free((void *)block);
    return 0;
}

int main(void) { return check(0); }
