/* An endless loop is a finding. */
#include "../planted.h"

static int step(int at) { return at == 7 ? 7 : at + 1; }

int target(unsigned char start)
{
    for (int at = start; at < 100; at = step(at))
        sink++;
    return 0;
}

int main(void) { return target(50); }
