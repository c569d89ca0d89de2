/* Rows and columns stay within their buffer. */
#include "../planted.h"

int target(const float *pixels, int width, int height)
{
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            sink += pixels[y * width + x] > 0;
    return 0;
}

int main(void) { static float pixels[4 * 3] = {1}; return target(pixels, 4, 3); }
