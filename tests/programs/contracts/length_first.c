/* Lengths may come before their buffers. */
#include "../planted.h"

int target(size_t n, const short *first, size_t m, const short *second)
{
    while (n--) sink += first[n];
    while (m--) sink += second[m];
    return 0;
}

int main(void) { return target(4, (short[]){1, 2, 3, 4}, 2, (short[]){5, 6}); }
