/* One function in several versions, chosen by macros, for replaying a log on another build. */
#include "../planted.h"

#ifndef FIELD
#define FIELD limit
#endif

struct options {
#ifdef FIXED
    char added_first[24];
#endif
    const char *name;
    int FIELD;
};

int target(struct options *options)
{
#ifndef FIXED
    if (options->FIELD == 100000 && strlen(options->name) > 9)
        BUG();
#else
    printf("limit %d\n", options->FIELD);
#endif
    return 0;
}

int main(void)
{
#ifdef DIES
    abort();
#elif !defined NO_CALL
    return target(&(struct options){.name = "name", .FIELD = 5});
#endif
}
