/* float and double travel in vector registers, between integers. */
#include "../planted.h"

int target(float ratio, int between, double scale)
{
    if (ratio < -100.0f) { sink++; if (scale > 1000.0) { sink++; if (scale < 5000.0) { sink++; if (between == 3) BUG(); } } }
    return 0;
}

int main(void) { return target(0.5f, 1, 2.0); }
