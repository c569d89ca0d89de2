/* A range stays in order, with its cursor inside. */
#include "../planted.h"

struct reader { const unsigned char *start, *cursor, *end; };

int target(struct reader *reader, const int *first, const int *last)
{
    assert(reader->start <= reader->cursor && reader->cursor <= reader->end);
    while (reader->cursor != reader->end) sink += *reader->cursor++;
    while (first != last) sink += *first++;
    return 0;
}

int main(void)
{
    unsigned char bytes[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    int numbers[3] = {1, 2, 3};
    return target(&(struct reader){bytes, bytes + 2, bytes + 8}, numbers, numbers + 3);
}
