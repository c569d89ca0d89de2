/* Arguments beyond the registers of each class. */
#include "../planted.h"

int target(int a, int b, int c, int d, int e, int f, char g, long h,
           double i, double j, double k, double l, double m, double n, double o, double p, float q)
{
    sink = a ^ b ^ c ^ d ^ e ^ f ^ (i + j + k + l + m + n + o + p > 0);
    if (g == -5) { sink++; if (h == 0x1122334455) { sink++; if (q < -8.0f) BUG(); } }
    return 0;
}

int main(void) { return target(1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3, 4, 5, 6, 7, 8, 9); }
