/* Each function aborts if an argument arrives as no caller could pass it. K picks one. */
#include <stdlib.h>
#include <complex.h>
#include <stdbool.h>
#include <stddef.h>
volatile int sink;
static int callback(void) { return 0; }
typedef int (*fn)(void); /* retake leaves such a pointer alone */
#define CHECK(p) do { if ((p) != callback) abort(); } while (0)
typedef float v8 __attribute__((vector_size(32)));
#if K == 1 /* 12 bits in 16 */
static char big[4096];
int target(unsigned _BitInt(12) index) { return ((volatile char *)big)[index]; }
int main(void) { return target(5); }
#elif K == 2 /* returned through a hidden pointer */
_BitInt(256) target(int n, fn p) { CHECK(p); sink = n; return n; }
int main(void) { target(1, callback); }
#elif K == 3 /* in ymm0 with -mavx, not on the stack */
struct wrap { v8 v; };
int target(struct wrap w, long a, long b, long c, long d, long e, long f, fn p) { CHECK(p); sink = w.v[7]; return 0; }
int main(void) { return target((struct wrap){{1}}, 1, 2, 3, 4, 5, 6, callback); }
#elif K == 4 /* aligned to 8 on the stack, unlike __int128 */
int target(long a, long b, long c, long d, long e, long f, long g, _BitInt(128) w, fn p) { CHECK(p); sink = w; return 0; }
int main(void) { return target(1, 2, 3, 4, 5, 6, 7, 8, callback); }
#elif K == 5
int target(_Float16 h, float complex z, long double complex l, double d, int n, fn p) { CHECK(p); if (h != 2 || z != 3) abort(); sink = d + n; return 0; }
int main(void) { return target(2, 3, 4, 5, 6, callback); }
#elif K == 6
int target(long a, long b, long c, long d, long e, __int128 w, fn p, long g) { CHECK(p); sink = w + g; return 0; }
int main(void) { return target(1, 2, 3, 4, 5, 6, callback, 9); }
#elif K == 7
struct empty {}; struct big { _Alignas(32) int n; };
int target(struct empty e, fn p, long a, long b, long c, long d, long f, long g, struct big h, fn q) { CHECK(p); CHECK(q); sink = h.n; return 0; }
int main(void) { return target((struct empty){}, callback, 1, 2, 3, 4, 5, 6, (struct big){1}, callback); }
#elif K == 8 /* without -mavx, returned through a hidden pointer */
v8 target(int n, fn p) { CHECK(p); sink = n; return (v8){n}; }
int main(void) { target(1, callback); }
#elif K == 9 /* Windows convention, as in UEFI and Wine code */
__attribute__((ms_abi)) int target(fn p, long a, long b, long c) { CHECK(p); sink = a + b + c; return 0; }
int main(void) { return target(callback, 1, 2, 3); }
#elif K == 10
enum small : unsigned char { A, B };
int target(enum small e, nullptr_t none, bool b, fn p) { CHECK(p); sink = e + b; return 0; }
int main(void) { return target(A, nullptr, true, callback); }
#elif K == 11 /* a 32-byte result in ymm0 */
struct wrap { v8 v; };
struct wrap target(fn p, int n) { CHECK(p); sink = n; return (struct wrap){{n}}; }
int main(void) { target(callback, 1); }
#elif K == 12
typedef long wide __attribute__((aligned(16)));
struct pair { long a; wide b; };
int target(long a, long b, long c, long d, long e, long f, long g, struct pair s, fn p) { CHECK(p); sink = s.a + s.b; return 0; }
int main(void) { return target(1, 2, 3, 4, 5, 6, 7, (struct pair){1, 2}, callback); }
#endif
