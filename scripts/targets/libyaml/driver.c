/* Loads YAML documents. */
#include <string.h>

#include "yaml.h"

static const char *const inputs[] = {
    "title: Tide table\ndays:\n  - {high: 4.25, low: -1}\n  - [a, 'b', \"c\\n\"]\n",
    "%YAML 1.1\n--- !table\nfirst: &note |\n  two\n  lines\nsecond: *note # the same\n",
};

int load(const char *text, size_t size)
{
    yaml_parser_t parser;
    yaml_document_t document;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    int is_loaded = yaml_parser_load(&parser, &document);
    if (is_loaded)
        yaml_document_delete(&document);
    yaml_parser_delete(&parser);
    return is_loaded;
}

int main(void)
{
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++)
        if (!load(inputs[index], strlen(inputs[index])))
            return 1;
    return 0;
}
