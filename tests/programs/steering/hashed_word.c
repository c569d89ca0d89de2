/* Only a dictionary can tell the word. */
#include "../planted.h"

static uint64_t hash(const char *text)
{
    uint64_t hash = 0;
    while (*text)
        hash = hash * 1099511628211u + (unsigned char)*text++;
    return hash;
}

void target(const char *word)
{
    if (hash(word) == 0xfdf8f8ffbf14bd5du)
        BUG();
}

int main(void)
{
    target("a");
    return 0;
}
