/* One test call gives a length beyond its buffer, which is never read; the length still binds. */
#include <stddef.h>
int pull(const char **buf, size_t *buflen) { if (!*buflen) return -1; size_t need = 1 + (**buf & 7); if (*buflen < need) return -1; return (*buf)[need - 1]; }
static const char message[1] = { 0 };
int main(void) { for (size_t chunk = 1; chunk < 6; chunk += 2) { const char *p = message; size_t n = chunk; pull(&p, &n); } return 0; }
