/* A block that the function frees comes from the program's own malloc. */
#include "../planted.h"

int target(char *message, size_t size)
{
    sink = size && message[size - 1];
    free(message);
    return 0;
}

int main(void) { return target(memcpy(malloc(5), "hello", 5), 5); }
