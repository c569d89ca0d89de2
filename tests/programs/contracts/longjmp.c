/* Leaving by longjmp is a way of returning; the test's own assertion is not reached. */
#include "../planted.h"

#include <setjmp.h>

static jmp_buf on_error;

int target(int value)
{
    if (value != 1)
        longjmp(on_error, 1);
    return 0;
}

int main(void)
{
    if (setjmp(on_error))
        abort();
    return target(1);
}
