/* A small parser for lines such as "name=value", with the test that its author wrote. It has one bug. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct setting {
    char name[16];
    char *value;
};

/* Copies a quoted value without its quotes and backslashes. */
static char *unquote(const char *text, size_t length)
{
    char *value = malloc(length + 1);
    size_t used = 0;
    for (size_t at = 1; at < length && text[at] != '"'; at++) {
        if (text[at] == '\\')
            at++;
        value[used++] = text[at];
    }
    value[used] = '\0';
    return value;
}

int parse_setting(const char *line, size_t length, struct setting *setting)
{
    const char *equals = memchr(line, '=', length);
    if (!equals || (size_t)(equals - line) >= sizeof setting->name)
        return -1;
    size_t name_length = equals - line, rest = length - name_length - 1;
    memcpy(setting->name, line, name_length);
    setting->name[name_length] = '\0';
    setting->value = rest > 0 && equals[1] == '"' ? unquote(equals + 1, rest) : calloc(1, rest + 1);
    if (rest > 0 && equals[1] != '"')
        memcpy(setting->value, equals + 1, rest);
    return 0;
}

int main(void)
{
    const char *lines[] = {"colour=blue", "greeting=\"hello, world\""};
    for (size_t i = 0; i < 2; i++) {
        struct setting setting = {0};
        if (parse_setting(lines[i], strlen(lines[i]), &setting) != 0)
            return 1;
        printf("%s is %s\n", setting.name, setting.value);
        free(setting.value);
    }
    return 0;
}
