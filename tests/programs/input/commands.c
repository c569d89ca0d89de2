#include "../planted.h"

int main(int count, char **arguments)
{
    char line[64];
    FILE *file = count > 1 ? fopen(arguments[1], "r") : stdin;
    while (file && fgets(line, sizeof line, file)) {
        if (strcmp(line, "self-destruct\n") == 0)
            abort();
        while (strncmp(line, "spin forever", 12) == 0)
            sink++;
    }
    return 0;
}
