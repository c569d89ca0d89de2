# A suite that sets ASAN_OPTIONS itself still starts.
echo 'int parse(const char *p, unsigned long n) { return n && p[0] == 35 ? p[n] : 0; } int main(void) { return parse("abc", 3); }' > t.c
retake cc t.c -o t && ASAN_OPTIONS=detect_leaks=0 ./t || exit 99
retake fuzz -f parse --seed 1 --runs 20000 -- sh -c 'ASAN_OPTIONS=detect_leaks=0 ./t; true'; [ $? = 1 ]
