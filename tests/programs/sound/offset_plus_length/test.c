/* The buffer must hold start + count bytes. */
#include <string.h>
static const unsigned char magic[8] = "ABCDEFG";
int same_from(const unsigned char *head, size_t start, size_t count) {
    if (start > 7 || count > 8 - start) return 0;
    return !memcmp(head + start, magic + start, count);
}
int main(void) { unsigned char h[8] = "ABCDEFG"; return !same_from(h, 0, 8); }
