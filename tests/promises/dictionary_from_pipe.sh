# The limit of 16 MiB holds for a dictionary that is a pipe.
echo 'int f(const char *p, unsigned long n) { return n > 2; } int main(void) { f("abc", 3); }' > t.c; retake cc t.c -o t || exit 99
retake fuzz -f f --runs 10 --dict <(yes '# comment' | head -c 40000000) -- ./t; [ $? = 2 ]
