/* A reader for each format, chosen by the first argument. Each has a bug that only a well-formed document reaches. */
#include <ctype.h>

#include "../planted.h"

static unsigned char data[1 << 20], *at = data;
static size_t size;

static void require(bool is_well_formed)
{
    if (!is_well_formed)
        exit(1);
}

/* Printable lines; the bug is a line that is taken for a format. */
static bool text(void)
{
    for (size_t index = 0; index < size; index++)
        require(isprint(data[index]) || data[index] == '\n');
    for (int run = 0; *at; at += run ? 2 : 1)
        if ((run = at[0] == '%' && at[1] == 'n' ? run + 1 : 0) > 40)
            return true;
    return false;
}

/* Every row has as many fields as the first; the bug is a table with room for 100 columns. */
static bool csv(void)
{
    int columns = 0, fields = 1, rows = 0;
    for (; at < data + size; at++)
        if (*at == '\n') {
            require(!columns || fields == columns);
            columns = fields, fields = 1, rows++;
        } else
            fields += *at == ',';
    return fields == 1 && rows >= 3 && columns > 100;
}

/* Returns the depth. */
static int json_value(void)
{
    int deepest = 0;
    if (*at == '"') {
        for (at++; *at != '"'; at += *at == '\\' ? 2 : 1)
            require(*at >= ' ');
        at++;
    } else if (*at == '[' || *at == '{') {
        for (unsigned char close = *at++ + 2; *at != close; require(*at == close || *at++ == ',')) {
            if (close == '}')
                require(*at == '"'), json_value(), require(*at++ == ':');
            int depth = 1 + json_value();
            deepest = depth > deepest ? depth : deepest;
        }
        at++;
    } else
        for (require(isalnum(*at) || *at == '-'); isalnum(*at) || *at == '-' || *at == '.';)
            at++;
    return deepest;
}

static bool json(void)
{
    require(size < 20000);
    return json_value() > 200 && at == data + size;
}

/* Returns how many children the fullest element has. */
static int xml_element(int depth)
{
    require(*at++ == '<' && depth < 100);
    const char *name = (char *)at;
    size_t length = strcspn(name, " >");
    int children = 0, most = 0;
    for (; *at != '>'; at++)
        require(*at);
    for (at++; at[0] != '<' || at[1] != '/'; require(*at))
        if (*at == '<') {
            int own = xml_element(depth + 1);
            children++, most = own > most ? own : most;
        } else
            at++;
    require(strncmp((char *)at + 2, name, length) == 0 && at[2 + length] == '>');
    at += 3 + length;
    return children > most ? children : most;
}

static bool xml(void) { return xml_element(0) > 256 && at == data + size; }

/* The segments' lengths lead to the end of the image; the bug is a long comment. */
static bool jpeg(void)
{
    size_t longest = 0;
    require(memcmp(at, "\xff\xd8", 2) == 0);
    for (at += 2; at[1] != 0xd9;) {
        size_t length = at[2] << 8 | at[3];
        require(at[0] == 0xff && at + 4 + length <= data + size);
        longest = at[1] == 0xfe && length > longest ? length : longest;
        bool is_scan = at[1] == 0xda;
        for (at += 2 + length; is_scan && *at != 0xff; at++)
            require(at < data + size);
    }
    return longest > 1000 && at + 2 == data + size;
}

/* The cross-reference table leads to each object; the bug is a long title. */
static bool pdf(void)
{
    char *whole = (char *)data, *start = strstr(whole, "startxref\n"), *title = strstr(whole, "/Title (");
    size_t table, count, offset, number;
    require(start && title && sscanf(start + 10, "%zu", &table) == 1 && table < size);
    require(sscanf(whole + table, "xref\n0 %zu", &count) == 1 && count > 2 && count < 10 && table + 20 * count < size);
    for (size_t index = 1; index < count; index++) {
        require(sscanf(whole + table + 9 + 20 * index, "%zu", &offset) == 1 && offset < size);
        require(sscanf(whole + offset, "%zu 0 obj", &number) == 1 && number == index);
    }
    return strcspn(title, ")") > 500;
}

int main(int count, char **arguments)
{
    static const char *const names[] = {"txt", "csv", "json", "xml", "jpg", "pdf"};
    static bool (*const readers[])(void) = {text, csv, json, xml, jpeg, pdf};
    size = fread(data, 1, sizeof data - 8, stdin);
    for (int index = 0; count > 1 && index < 6; index++)
        if (strcmp(arguments[1], names[index]) == 0 && readers[index]())
            *(volatile int *)sink = 1;
    return 0;
}
