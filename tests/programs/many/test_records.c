#include "records.h"

int main(void)
{
    record_checksum("abc", 3);
    record_parse("name=1", 6);
    record_parse_trimmed("  name=2", 8);
    return 0;
}
