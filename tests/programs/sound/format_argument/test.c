/* A string is used as a printf format by a function that is not variadic. */
#include <stdio.h>
int path_for(const char *name_fmt) { char b[64]; return snprintf(b, sizeof b, name_fmt, 24); }
int main(void) { path_for("table-%i.bin"); return 0; }
