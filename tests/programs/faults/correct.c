#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "../planted.h"

int main(int count, char **arguments)
{
    int status = 1, source = open(arguments[0], O_RDONLY);
    char *name = strdup(arguments[count - 1]), *data = NULL;
    FILE *copy = name ? fopen(name, "wx") : NULL;
    size_t size = 0;
    while (source >= 0 && copy && size < 64) {
        char *larger = realloc(data, size + 16);
        if (!larger)
            goto out;
        data = larger;
        ssize_t got = read(source, data + size, 16);
        if (got <= 0 && errno != EINTR)
            goto out;
        size += got > 0 ? got : 0;
    }
    status = !size || fwrite(data, 1, size, copy) != size;
out:
    if (copy)
        fclose(copy);
    if (source >= 0)
        close(source);
    free(data);
    free(name);
    return status;
}
