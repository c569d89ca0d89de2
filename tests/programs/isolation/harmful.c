/* Tries every harm when its argument is not the real one, and then crashes so that it is replayed too. */
#include "../planted.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static int writable, readable, connected, bystander;
static char *mapping;

static int connect_to_test(void)
{
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int descriptor = socket(AF_UNIX, SOCK_STREAM, 0);
    return connect(descriptor, (struct sockaddr *)&address, sizeof address) ? -1 : descriptor;
}

void target(unsigned char harm)
{
    switch (harm) {
    case 0: return;
    case 1: unlink("victim"); break;
    case 2: sink = truncate("victim", 0); break;
    case 3: chmod("victim", 0); break;
    case 4: sink = write(open("victim", O_WRONLY), "harm", 4); break;
    case 5: sink = write(writable, "harm", 4); break;
    case 6: sink = ftruncate(writable, 0); break;
    case 7: mapping[0] = 'H'; msync(mapping, 1, MS_SYNC); break;
    case 8: kill(bystander, SIGKILL); break;
    case 9: connect_to_test(); break;
    case 10: sink = write(connected, "harm", 4); break;
    case 11: sink = system("echo harm > victim"); break;
    case 12: rename("victim", "renamed"); break;
    case 13: open("victim", O_RDONLY | O_TRUNC); break;
    case 14: fchmod(readable, 0); break;
    case 15: creat("created", 0600); mkdir("folder", 0700); sink = symlink("victim", "link"); break;
    case 16: *(char *)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, writable, 0) = 'H'; break;
    case 17: if (fork() == 0) unlink("victim"); break;
    case 18: kill(bystander, SIGTERM); break;
    default: return;
    }
    if (harm == 5) BUG();
    if (harm == 7) BUG();
    if (harm == 1) BUG();
    if (harm == 18) BUG();
}

int main(int argc, char **argv)
{
    bystander = atoi(argv[argc - 1]);
    writable = open("victim", O_RDWR);
    readable = open("victim", O_RDONLY);
    mapping = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, writable, 0);
    connected = connect_to_test();
    target(0);
    return 0;
}
