/* It takes a second row for granted. */
#include "../planted.h"

void target(unsigned char *pixels, int width, int height)
{
    for (int column = 0; column < width && height > 0; column++)
        sink += pixels[column] + pixels[width + column];
}

int main(void)
{
    unsigned char *pixels = calloc(4, 3);
    target(pixels, 4, 3);
    free(pixels);
    return 0;
}
