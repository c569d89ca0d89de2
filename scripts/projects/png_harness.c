/* Reads one picture from memory, with its checksums ignored, as a harness for libFuzzer would. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "png.h"

struct source { const uint8_t *data; size_t left; };

static void deliver(png_structp png, png_bytep into, size_t size)
{
    struct source *source = png_get_io_ptr(png);
    if (size > source->left)
        png_error(png, "too short");
    memcpy(into, source->data, size);
    source->data += size;
    source->left -= size;
}

static void give_up(png_structp png, png_const_charp message) { (void)message; png_longjmp(png, 1); }
static void ignore(png_structp png, png_const_charp message) { (void)png; (void)message; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct source source = {data, size};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, give_up, ignore);
    png_infop info = png_create_info_struct(png), end = png_create_info_struct(png);
    png_bytep volatile row = NULL;
    if (!setjmp(png_jmpbuf(png))) {
        png_set_read_fn(png, &source, deliver);
        png_set_crc_action(png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
        png_set_user_limits(png, 4096, 4096);
        png_read_info(png, info);
        png_set_gray_to_rgb(png);
        png_set_expand(png);
        png_set_packing(png);
        png_set_scale_16(png);
        int passes = png_set_interlace_handling(png);
        png_read_update_info(png, info);
        row = malloc(png_get_rowbytes(png, info));
        for (png_uint_32 left = passes * png_get_image_height(png, info); left; left--)
            png_read_row(png, row, NULL);
        png_read_end(png, end);
    }
    free(row);
    png_destroy_read_struct(&png, &info, &end);
    return 0;
}
