/* Only the library sets `depth`, and keeps it in range. The bug is in what it does with the text. */
#include "../planted.h"
#include "scanner.h"

void scanner_init(struct scanner *scanner, const char *text) { *scanner = (struct scanner){text, strlen(text), 0, ""}; }

static void on_bang(void) { BUG(); }

void target(struct scanner *scanner)
{
    scanner->opened[scanner->depth] = '(';
    if (scanner->length > 0 && scanner->text[0] == '!')
        on_bang();
}
