/* The width and the height lie in other structs than the pixels that they measure. */
#include "../planted.h"

struct size { int width, height; };
struct image { struct size size; int depth; unsigned char *pixels; };

static void sum(const unsigned char *pixels, struct size size)
{
    for (long i = 0; i < (long)size.width * size.height; i++)
        sink += pixels[i];
}

void target(const struct image *image, const struct size *mask_size, const unsigned char *mask)
{
    sum(image->pixels, image->size);
    sum(mask, *mask_size);
}

int main(void)
{
    struct image image = {{4, 3}, 8, calloc(12, 1)};
    unsigned char mask[] = {1, 2, 3, 4, 5, 6};
    target(&image, &(struct size){3, 2}, mask);
    free(image.pixels);
    return 0;
}
