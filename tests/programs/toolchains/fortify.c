/* Two overflows that _FORTIFY_SOURCE would hide from ASan. */
#include <stdlib.h>
#include <string.h>
volatile int sink;
void target(const char *text, size_t length, int mode)
{
    char small[64], *volatile block = malloc(16);
    if (mode == 7 && length < 32) { memcpy(small, text, length + 8); sink = small[mode]; }
    if (mode == 9) { memcpy(block, text, length); sink = block[1]; }
    free(block);
}
int main(void) { target("hello", 5, 0); }
