/* `blanks` is a size_t next to the buffer, and no length of it. */
#include "../planted.h"

struct lexer { size_t blanks; char *word; size_t word_pos, word_size; };

void target(struct lexer *lexer, char letter)
{
    if (lexer->word_pos < lexer->word_size)
        lexer->word[lexer->word_pos++] = letter;
    assert(lexer->blanks <= 1);
}

int main(void)
{
    struct lexer lexer = {1, calloc(32, 1), 5, 32};
    target(&lexer, 'a');
    free(lexer.word);
    return 0;
}
