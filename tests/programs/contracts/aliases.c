/* Pointers that are equal stay equal, and a header before a string stays there. */
#include "../planted.h"

struct owner { char *name; };

int target(struct owner *first, struct owner *second, char *counted)
{
    assert(first->name == second->name);
    assert(counted[-1] == 5);
    return sink = strlen(first->name) + strlen(counted), 0;
}

int main(void)
{
    char *name = strdup("shared"), *block = strdup("\5hello");
    return target(&(struct owner){name}, &(struct owner){name}, block + 1);
}
