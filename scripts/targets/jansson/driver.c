/* Parses JSON documents and writes them out again. */
#include <stdlib.h>
#include <string.h>

#include "jansson.h"

static const char *const inputs[] = {
    "{\"title\": \"Tide table\", \"days\": [{\"high\": 4.25, \"low\": -1}], \"open\": true}",
    "[null, false, 12e3, \"snow \\u2603\\n\", {}]",
};

__attribute__((constructor)) static void fix_hashes(void) { json_object_seed(1); }

int load(const char *text, size_t size)
{
    json_t *root = json_loadb(text, size, JSON_DECODE_ANY, NULL);
    if (!root)
        return 0;
    free(json_dumps(root, JSON_ENCODE_ANY | JSON_SORT_KEYS | JSON_ENSURE_ASCII));
    json_decref(root);
    return 1;
}

int main(void)
{
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++)
        if (!load(inputs[index], strlen(inputs[index])))
            return 1;
    return 0;
}
