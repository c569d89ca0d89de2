/* A length never exceeds its buffer. */
#include "../planted.h"

int target(const unsigned char *data, int len)
{
    for (unsigned i = 0; i < (unsigned)len; i++)
        sink += data[i];
    return 0;
}

int main(void) { return target((unsigned char[]){1, 2, 3, 4}, 4); }
