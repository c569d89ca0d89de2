/* The parser of a small language. It sees only the values of tokens, which lexer.c makes. */
#include <stdlib.h>

#include "lexer.h"

static enum token token;

#ifdef READS_AHEAD
static enum token queued_token(void)
{
    static enum token queue[1024];
    static size_t count, used;
    while (count == 0 || (queue[count - 1] != FINISH && count < 1024))
        queue[count++] = next_token();
    return used < count ? queue[used++] : FINISH;
}
#define next_token queued_token
#endif

static int accept(enum token wanted)
{
    if (token != wanted)
        return 0;
    token = next_token();
    return 1;
}

static void expect(enum token wanted)
{
    if (!accept(wanted))
        exit(1);
}

static void expression(void)
{
    do {
        if (accept(OPEN))
            expression(), expect(CLOSE);
        else if (accept(NOT))
            expression();
        else if (!accept(NUMBER))
            expect(NAME);
    } while (accept(PLUS) || accept(EQUAL) || accept(AND));
}

static void statement(void)
{
    if (accept(IF)) {
        expect(OPEN), expression(), expect(CLOSE), statement();
        if (accept(ELSE))
            statement();
    } else if (accept(WHILE))
        expect(OPEN), expression(), expect(CLOSE), statement();
    else if (accept(REPEAT))
        statement(), expect(UNTIL), expression(), expect(SEMICOLON);
    else if (accept(FUNCTION))
        expect(NAME), expect(OPEN), expect(CLOSE), statement();
    else if (accept(BEGIN))
        while (!accept(END))
            statement();
    else if (accept(PRINT) || accept(RETURN))
        expression(), expect(SEMICOLON);
    else
        expect(LET), expect(NAME), expect(ASSIGN), expression(), expect(SEMICOLON);
}

int main(void)
{
    token = next_token();
    statement();
    return token != FINISH;
}
