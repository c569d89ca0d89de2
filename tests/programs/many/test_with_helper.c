#include "records.h"

void check(const char *text) { record_checksum(text, 3); }

int main(void) { return check("abc"), 0; }
