/* Lists of literals, with no lexer: the parser compares the input itself. */
#include "../planted.h"

static char data[4096], *at = data;

static bool skip(const char *word)
{
    bool is_there = strncmp(at, word, strlen(word)) == 0;
    at += is_there ? strlen(word) : 0;
    return is_there;
}

static bool value(void)
{
    if (*at != '[')
        return skip("yes") || skip("no") || skip("maybe");
    do
        if (at++, !value())
            return false;
    while (*at == ',');
    return *at++ == ']';
}

int main(void)
{
    size_t size = fread(data, 1, sizeof data - 1, stdin);
    return !(value() && at == data + size);
}
