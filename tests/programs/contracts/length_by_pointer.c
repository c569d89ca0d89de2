/* A length may be passed by its address. */
#include "../planted.h"

int target(unsigned char *dest, size_t *dest_len, const char *source)
{
    size_t used = 0;
    while (used < *dest_len && source[used])
        dest[used] = source[used], used++;
    *dest_len = used;
    return 0;
}

int main(void) { unsigned char dest[32]; size_t room = sizeof dest; return target(dest, &room, "text"); }
