/* The library aborts on purpose when the programmer's own table is inconsistent. */
#include <stdlib.h>
struct field { int is_list; const char *fallback; };
void schema_load(const struct field *f) { if (!f->is_list && f->fallback[0] == '{') abort(); /* programming error */ }
int main(void) { struct field f = { 1, "{a}" }; schema_load(&f); return 0; }
