#include <stddef.h>

struct scanner { const char *text; size_t length; int depth; char opened[4]; };

void scanner_init(struct scanner *scanner, const char *text);
void target(struct scanner *scanner);
