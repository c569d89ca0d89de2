/* A void pointer with a length is bytes, in a block of exactly that length. */
#include "../planted.h"

int target(const void *data, size_t size)
{
    const unsigned char *bytes = data;
    return size > 0 && bytes[size - 1] == 0xee ? bytes[size] : 0;
}

int main(void) { static char roomy[256] = "data"; return target(roomy, 4); }
