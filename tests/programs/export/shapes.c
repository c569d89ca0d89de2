#include "../planted.h"
#include "shapes.h"

int target(const struct shape *shapes, struct point origin, const char **names, FILE *log)
{
    sink = (long)log + (names[0] && names[1] ? strlen(names[1]) : 0);
    const struct shape *second = shapes->next;
#ifndef FIXED
    if (second->next == shapes && second->corner_count > 1 && second->kind == STAR && second->corners[1].y == -7.5 && origin.x == 2)
        BUG();
#endif
    return second->corner_count;
}
