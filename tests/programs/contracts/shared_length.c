/* One length measures a run of buffers. */
#include "../planted.h"

void target(double *out, const double *left, const double *right, size_t n)
{
    for (size_t i = 0; i < n; i++)
        out[i] = left[i] * right[i];
}

int main(void) { double out[3]; target(out, (double[]){1, 2, 3}, (double[]){4, 5, 6}, 3); return 0; }
