/* The function itself never crashes; what it returns makes its caller do so. */
#include "../planted.h"

char *target(int kind)
{
    char *name = strdup("name");
    if (kind == 77)
        free(name);
    return name;
}

int main(void)
{
    char *volatile name = target(1);
    free(name);
    FILE *result = fopen("result", "a");
    if (result)
        fputs("ran\n", result), fclose(result);
    return 0;
}
