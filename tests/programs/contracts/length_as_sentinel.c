/* Each length says "up to the terminator". */
#include "../planted.h"

static void sum(const char *text, size_t length)
{
    while (length--)
        sink += *text++;
}

void target(const char *sql, int sql_len, const char *name, size_t name_size, const unsigned char *text, long count)
{
    sum(sql, sql_len < 0 ? strlen(sql) : (size_t)sql_len);
    sum(name, name_size == SIZE_MAX ? strlen(name) : name_size);
    assert(count == 0);
    while (*text && *text++ != 0xbe)
        sink++;
}

int main(void)
{
    unsigned char text[] = "some text";
    target("select 1", -1, "name", SIZE_MAX, text, 0);
    return 0;
}
