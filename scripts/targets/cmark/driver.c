/* Turns a Markdown file into HTML. */
#include <stdio.h>
#include <stdlib.h>

#include "cmark.h"

#define TAKES_FILE

static const char *const inputs[] = {
    "# Tides\n\n- *high* at `4`\n- **low** at [ten](t.html \"T\")\n\n> quoted &amp; <b>raw</b>\n",
    "1. one\n\n```c\ncode\n```\n\n[a]: <b>\n![x][a]\n---\n",
};

int load(FILE *file)
{
    cmark_node *document = cmark_parse_file(file, CMARK_OPT_SMART);
    free(cmark_render_html(document, CMARK_OPT_UNSAFE));
    cmark_node_free(document);
    return 1;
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
