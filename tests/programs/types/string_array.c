/* The strings of a counted array change, and so does their number. */
#include "../planted.h"

int target(int argc, char **argv)
{
    assert(argv[argc] == NULL);
    if (argc > 3) { sink++; if (!strcmp(argv[3], "--explode")) BUG(); }
    return 0;
}

int main(void) { return target(2, (char *[]){"program", "-v", NULL}); }
