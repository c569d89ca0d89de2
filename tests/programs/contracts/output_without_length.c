/* An output that the caller sized for the input grows with it. */
#include "../planted.h"

void target(char *hex, const unsigned char *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        sprintf(hex + 2 * i, "%02x", data[i]);
    hex[2 * size] = '\0';
}

int main(void) { char hex[2 * 4 + 1]; target(hex, (unsigned char[]){1, 2, 3, 4}, 4); return 0; }
