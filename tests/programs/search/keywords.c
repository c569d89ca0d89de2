/* Keywords behind each family of comparison. */
#include "../planted.h"

#include <strings.h>

int target(const char *line)
{
    if (strncmp(line, "SELECT ", 7) != 0 || strlen(line) < 12)
        return 0;
    if (memcmp(line + 7, "COUNT", 5) != 0)
        return 0;
    if (strcasecmp(line + 12, " from everything") == 0)
        BUG();
    return 0;
}

int main(void) { return target("hello"); }
