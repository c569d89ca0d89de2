/* A function that has a length and also needs the terminator gets both. */
#include "../planted.h"

int target(const char *text, size_t length)
{
    assert(text[length] == '\0');
    return sink = strlen(text), 0;
}

int main(void) { return target("text", 4); }
