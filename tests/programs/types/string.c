/* A string literal grows. */
#include "../planted.h"

int target(const char *name)
{
    char copy[200];
    strcpy(copy, name);
    return sink = copy[0];
}

int main(void) { return !target("short"); }
