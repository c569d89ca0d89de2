/* Only the end of a long standard input leads to the unchecked allocation. */
#include "../planted.h"

int main(void)
{
    char line[80];
    while (fgets(line, sizeof line, stdin)) {
        if (!strcmp(line, "30000\n")) {
            char *volatile copy = malloc(sizeof line);
            strcpy(copy, line);
            free(copy);
        }
    }
    return 0;
}
