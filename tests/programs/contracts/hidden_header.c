/* The string keeps its length before its text, and only some calls look there. */
#include "../planted.h"

struct note { char *text; };

void target(struct note *note, bool wants_length)
{
    if (wants_length)
        sink = note->text[-1];
}

int main(void)
{
    char *block = strdup("\4text");
    target(&(struct note){block + 1}, false);
    free(block);
    return 0;
}
