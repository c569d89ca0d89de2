/* A buffer with no length keeps its size, whatever length stands near it. */
#include "../planted.h"

int target(const unsigned char key[16], const unsigned char *data, size_t len)
{
    for (int i = 0; i < 16; i++) sink += key[i];
    while (len--) sink += data[len];
    return 0;
}

int main(void) { return target((const unsigned char *)"0123456789abcdef", (unsigned char[]){1, 2, 3}, 3); }
