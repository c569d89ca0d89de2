/* The bug needs what the program read from standard input. */
#include "../planted.h"

static char mode[16];

void target(int value)
{
    if (!strcmp(mode, "armed\n") && value == 1234567)
        BUG();
}

int main(void) { return !fgets(mode, sizeof mode, stdin) || (target(1), 0); }
