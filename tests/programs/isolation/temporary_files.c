/* Temporary files work, and none is left for the next call. */
#include "../planted.h"

#include <fcntl.h>
#include <unistd.h>

int target(int value)
{
    char path[600];
    int read_back = 0;
    snprintf(path, sizeof path, "%s/fixed-name", getenv("TMPDIR"));
    int named = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    assert(named >= 0 && write(named, &value, sizeof value) == sizeof value && access(path, F_OK) == 0);
    if (value == 1)
        unlink(path);

    FILE *unnamed = tmpfile();
    assert(unnamed && fwrite(&value, sizeof value, 1, unnamed) == 1);
    rewind(unnamed);
    assert(fread(&read_back, sizeof read_back, 1, unnamed) == 1 && fopen("/dev/null", "w"));
    if (read_back == 7654321)
        BUG();
    return 0;
}

int main(void) { return target(1); }
