/* Every width and sign must arrive whole. */
#include "../planted.h"

int target(signed char a, unsigned char b, short c, unsigned short d, int e, unsigned long f)
{
    if (a == -77) { sink++; if (b == 201) { sink++; if (c == -12345) { sink++; if (d == 54321) { sink++;
        if (e == -19088743) { sink++; if (f == 0xfeedfacecafebeefUL) BUG(); } } } } }
    return 0;
}

int main(void) { return target(1, 2, 3, 4, 5, 6); }
