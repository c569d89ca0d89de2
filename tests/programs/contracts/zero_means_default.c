/* A length of zero says "a whole row", or "up to the terminator". */
#include "../planted.h"

static __attribute__((noinline)) size_t row_width(void) { sink++; return 12; }

void target(unsigned char *row, size_t row_len, const char *name, size_t name_len)
{
    if (!row_len)
        row_len = row_width();
    memset(row, 1, row_len);
    if (!name_len)
        name_len = strlen(name);
    while (name_len--)
        sink += *name++;
}

int main(void)
{
    unsigned char row[12];
    target(row, sizeof row, "name", 4);
    return 0;
}
