# As in the Check framework, the runner kills the process group of each test that has ended.
cat > t.c <<'C'
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
int parse(const char *p, size_t n) { return n && p[0] == '#' ? p[n] : 0; }
int main(void) {
  for (int i = 0; i < 3; i++) {
    pid_t child = fork();
    if (child < 0) return 1;
    if (child == 0) { setpgid(0, 0); parse("abc", 3); _exit(0); }
    waitpid(child, 0, 0);
    killpg(child, SIGKILL);
  }
}
C
retake cc t.c -o t || exit 99
retake fuzz --all -j1 --time 3s -- ./t; [ $? = 1 ]
