/* A static helper never gets a size that its only caller cannot pass. */
#include <stdlib.h>
struct node { long kind, refs; };
static struct node *make(size_t bytes) { struct node *n = malloc(bytes); if (n) { n->kind = 1; n->refs = 1; } return n; }
struct node *node_new(unsigned char extra) { return make(sizeof(struct node) + extra); }
int main(void) { free(node_new(9)); return 0; }
