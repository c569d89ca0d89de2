/* The data comes from a file. */
#include "palette.h"
#include <assert.h>
int main(void) {
    FILE *f = tmpfile();
    fwrite("PAL\3\1\2\3", 1, 7, f);
    rewind(f);
    assert(palette_brightness(f) == 6);
    fclose(f);
    return 0;
}
