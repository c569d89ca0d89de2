/* With no header to include, an export has to declare these itself. */
typedef int bool;
struct hooks { int (*old)(); bool strict; };
int twice(int n);
int target(const struct hooks *hooks, int code);
int main(void) { target(&(struct hooks){twice, 0}, 9); }
