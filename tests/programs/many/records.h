#include <stddef.h>

int record_parse(const char *text, size_t length);
int record_parse_trimmed(const char *text, size_t length);
int record_checksum(const char *text, size_t length);
