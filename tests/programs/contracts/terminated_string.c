/* A string keeps its terminator, also in writable memory. */
#include "../planted.h"

int target(const char *constant, char *writable)
{
    for (char *word = strtok(writable, " "); word; word = strtok(NULL, " "))
        sink += strlen(word);
    return sink = strlen(constant), 0;
}

int main(void) { char line[64] = "one two"; return target("text", line); }
