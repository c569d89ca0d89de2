/* A library with one real bug, which two public functions reach, and a helper that trusts its caller. */
#include "../planted.h"
#include "records.h"

static int weight(int kind)
{
    static int weights[4] = {1, 2, 3, 5};
    return weights[kind];
}

int record_parse(const char *text, size_t length)
{
    if (length >= 2 && text[0] == '#' && text[1] == '!')
        BUG();
    return length ? weight(text[0] & 3) : 0;
}

int record_parse_trimmed(const char *text, size_t length)
{
    while (length && *text == ' ')
        text++, length--;
    return record_parse(text, length);
}

int record_checksum(const char *text, size_t length)
{
    int sum = 0;
    while (length--)
        sum ^= *text++;
    return sum;
}
