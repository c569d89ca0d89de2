#include "../planted.h"

int target(const char *path)
{
    char *volatile line = malloc(64);
    if (!line)
        return -1;
    FILE *file = fopen(path, "w");
    if (!file)
        goto out;
    if (fwrite("text", 1, 4, file) != 4)
        free(line);
    fclose(file);
out:
    free(line);
    return 0;
}

int main(int count, char **arguments) { return count < 2 || target(arguments[1]); }
