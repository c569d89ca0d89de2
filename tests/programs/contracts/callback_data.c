#include "../planted.h"

struct tally { long *total; long step; };

static void count(void *data)
{
    struct tally *tally = data;
    *tally->total += tally->step;
}

void target(const char *text, void (*each)(void *), void *data)
{
    while (*text++)
        each(data);
}

int main(void)
{
    long total = 0;
    target("", count, &(struct tally){&total, 1});
    return 0;
}
