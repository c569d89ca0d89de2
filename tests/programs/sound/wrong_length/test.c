/* An int with `size` in its name is not the length of the string beside it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int label(int font_size, const char *name) { char b[64]; return snprintf(b, sizeof b, "%s", name) + (font_size > 9); }
int main(void) { char *s = calloc(1, 100); strcpy(s, "sans"); label(12, s); free(s); return 0; }
