# A secret of the environment that is an argument stays out of logs.
d=$PWD
cat > t.c <<'C'
#include <stdlib.h>
#include <string.h>
struct client { char *token; int retries; };
int request(struct client *c, const char *p, size_t n) { if (c->token[0] == 'x' && c->token[1] == 'y') return 1; if (strlen(c->token) > 50) return 2; if (n && p[0] == '#') return p[n]; return 0; }
int main(void) { struct client c = {strdup(getenv("API_TOKEN")), 3}; return request(&c, "abc", 3); }
C
retake cc t.c -o t || exit 99
export API_TOKEN=sk_SECRETSECRET0123456789 OTHER=UNRELATED_SECRET
retake fuzz -f request --seed 1 --runs 20000 -- ./t 2>/dev/null
retake export retake-out/findings/* > x.c; retake show retake-out/findings/* > show.txt; retake cov retake-out >/dev/null 2>&1; retake dedup retake-out --html d.html --sarif d.sarif >/dev/null 2>&1
echo "token in:"; grep -rl SECRETSECRET retake-out x.c show.txt d.html d.sarif | sed 's,corpus/.*,corpus/*,' | uniq -c
echo "unrelated in:"; grep -rl UNRELATED retake-out x.c show.txt d.html d.sarif
echo "absolute path in:"; grep -rl "$d" retake-out x.c show.txt d.html d.sarif | sed 's,corpus/.*,corpus/*,' | uniq -c
! grep -rq SECRETSECRET retake-out
