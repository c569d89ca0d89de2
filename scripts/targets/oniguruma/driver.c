/* Compiles regular expressions. */
#include <string.h>

#include "oniguruma.h"

static const char *const inputs[] = {
    "^(?<day>\\d{1,2})\\.(\\d\\d)\\s+[a-z_]*?(?:high|low)$",
    "(?i)t(?=ide)\\w+|[^\\x00-\\x1f]{2,}\\b",
};

__attribute__((constructor)) static void start(void) { onig_initialize(&(OnigEncoding){ONIG_ENCODING_ASCII}, 1); }

int load(const char *text, size_t size)
{
    regex_t *expression;
    OnigErrorInfo error;
    const OnigUChar *pattern = (const OnigUChar *)text;
    if (onig_new(&expression, pattern, pattern + size, 0, ONIG_ENCODING_ASCII, ONIG_SYNTAX_DEFAULT, &error))
        return 0;
    onig_free(expression);
    return 1;
}

int main(void)
{
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++)
        if (!load(inputs[index], strlen(inputs[index])))
            return 1;
    return 0;
}
