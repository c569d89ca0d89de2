/* Compiles regular expressions. */
#include <string.h>

#include "pcre2.h"

static const char *const inputs[] = {
    "^(?<day>\\d{1,2})\\.(\\d\\d)\\s+[a-z_]*?(?:high|low)$",
    "(?i)t(?=ide)\\w+|[^\\x00-\\x1f]{2,}\\b",
};

int load(const char *text, size_t size)
{
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text, size, 0, &error, &offset, NULL);
    pcre2_code_free(code);
    return code != NULL;
}

int main(void)
{
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++)
        if (!load(inputs[index], strlen(inputs[index])))
            return 1;
    return 0;
}
