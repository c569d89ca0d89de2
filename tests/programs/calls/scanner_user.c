#include "scanner.h"

int main(void)
{
    struct scanner scanner;
    scanner_init(&scanner, "text");
    target(&scanner);
    return 0;
}
