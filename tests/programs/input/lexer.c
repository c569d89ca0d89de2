#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lexer.h"

static const char *const keywords[] = {
    "if", "else", "while", "repeat", "until", "function", "print", "return", "let", "not", "and",
};

enum token next_token(void)
{
    static int next = ' ';
    char word[32];
    size_t length = 0;
    while (next == ' ' || next == '\n')
        next = getchar();
    for (; isalnum(next) && length < sizeof word - 1; next = getchar())
        word[length++] = next;
    word[length] = 0;
    for (size_t index = 0; length && index < sizeof keywords / sizeof *keywords; index++)
        if (strcmp(word, keywords[index]) == 0)
            return IF + index;
    if (length)
        return isdigit(word[0]) ? NUMBER : NAME;

    int first = next;
    next = getchar();
    switch (first) {
    case EOF: return FINISH;
    case '(': return OPEN;
    case ')': return CLOSE;
    case '{': return BEGIN;
    case '}': return END;
    case ';': return SEMICOLON;
    case '+': return PLUS;
    case '=':
        if (next != '=')
            return ASSIGN;
        next = getchar();
        return EQUAL;
    default: exit(1);
    }
}
