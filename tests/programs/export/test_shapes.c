#include "shapes.h"

int main(void)
{
    struct point corners[] = {{1, 2}, {3, -7.5}};
    struct shape first = {BOX, 1, "*/\"\n", corners, 2, NULL}, second = {BOX, 0, "two", corners, 2, &first};
    const char *names[] = {"one", "t?\?/\\o", NULL};
    first.next = &second;
    target(&first, (struct point){2, 0}, names, fopen("/dev/null", "w"));
    return 0;
}
