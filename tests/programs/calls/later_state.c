/* The bug needs the state of the seventh call, and the real calls must stay as they were. */
#include "../planted.h"

static int calls, total;

void target(int value)
{
    if (++calls == 7 && value == 555555)
        BUG();
    total += value;
}

int main(int argc, char **argv)
{
    for (int i = 1; i <= 10; i++)
        target(i);
    FILE *result = fopen("result", "a");
    return fprintf(result, "%d calls, total %d\n", calls, total) < 0;
}
