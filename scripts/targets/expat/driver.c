/* Parses XML from a file. */
#include <stdio.h>

#include "expat.h"

#define TAKES_FILE

static const char *const inputs[] = {
    "<?xml version='1.0'?><tides port='Leith'><high at=\"4\">&lt;5 m</high><!-- none --><low/></tides>",
    "<!DOCTYPE a [<!ENTITY e 'x'><!ELEMENT a (#PCDATA)>]><a xmlns:n='u'>&e;<![CDATA[<]]></a>",
};

int load(FILE *file)
{
    XML_Parser parser = XML_ParserCreateNS(NULL, '|');
    XML_SetHashSalt(parser, 1);
    int is_valid = 1;
    for (size_t size = 1; is_valid && size;) {
        size = fread(XML_GetBuffer(parser, 1024), 1, 1024, file);
        is_valid = XML_ParseBuffer(parser, size, size == 0) == XML_STATUS_OK;
    }
    XML_ParserFree(parser);
    return is_valid;
}

int main(void)
{
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++) {
        FILE *file = tmpfile();
        if (!file || fputs(inputs[index], file) < 0 || fseek(file, 0, SEEK_SET) || !load(file))
            return 1;
        fclose(file);
    }
    return 0;
}
