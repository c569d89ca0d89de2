/* A NULL-ended array keeps its NULL, and each string can be freed once. */
#include "../planted.h"

int target(char **names)
{
    for (char **name = names; *name; name++) {
        sink += strlen(*name);
        free(*name);
    }
    return 0;
}

int main(void) { return target((char *[]){strdup("one"), strdup("two"), NULL}); }
