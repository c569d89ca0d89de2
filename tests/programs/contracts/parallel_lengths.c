/* Each string has its length in a second array, and two more strings share one. */
#include "../planted.h"

void target(int count, const char **words, const size_t *word_lens, const char *from, const char *to, size_t pairs)
{
    for (int word = 0; word < count; word++)
        for (size_t i = 0; i < word_lens[word]; i++)
            sink += words[word][i];
    while (pairs--)
        sink += from[pairs] - to[pairs];
}

int main(void)
{
    char first[] = "set", second[] = "value";
    target(2, (const char *[]){first, second}, (size_t[]){3, 5}, "ab", "AB", 2);
    return 0;
}
