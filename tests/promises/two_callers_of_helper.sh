# Two public functions each have a bug of their own that crashes on one line of a helper.
cat > lib.c <<'C'
#include <string.h>
void put(char *to, const char *from, size_t n) { for (size_t i = 0; i < n; i++) to[i] = from[i]; }
static void store(char *to, const char *from, size_t n) { put(to, from, n); }
int set_name(const char *p, size_t n) { char name[16]; store(name, p, n); return name[0]; }
int set_host(const char *p, size_t n) { char host[32]; store(host, p, n); return host[0]; }
C
echo 'int set_name(const char *, unsigned long), set_host(const char *, unsigned long); int main(void) { set_name("abc", 3); set_host("abc", 3); }' > t.c
retake cc t.c lib.c -o t || exit 99
retake fuzz -f set_name -f set_host --seed 1 --runs 20000 -- ./t
for f in set_name set_host; do retake fuzz -f $f -o o-$f --seed 1 --runs 20000 --stop-on-finding -- ./t 2>/dev/null; done; retake dedup o-set_name/findings o-set_host/findings
n=$(ls retake-out/findings | wc -l); echo "$n findings"; [ $n = 2 ]
