/* The bug lies behind ordinary calls on the function's own files, all of which must work. */
#define _GNU_SOURCE
#include "../planted.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static bool files_work(void)
{
    char path[] = "ordinary-XXXXXX", byte = 0;
    int file = mkstemp(path), twin = dup(file);
    struct iovec part = {"x", 1};
    struct stat status;
    bool works = !fchmod(file, 0640) && !futimens(file, NULL) && pwritev2(file, &part, 1, 0, 0) == 1
        && !link(path, "second") && !stat("second", &status) && (status.st_mode & 0777) == 0640
        && read(twin, &byte, 1) == 1 && byte == 'x' && lseek(file, 0, SEEK_CUR) == 1;
    return !unlink(path) && !unlink("second") && !close(twin) && !close_range(file, file, 0) && works;
}

static bool the_rest_works(void)
{
    int pair[2];
    char name[16] = "", byte = 0;
    return !socketpair(AF_UNIX, SOCK_STREAM, 0, pair) && write(pair[0], "y", 1) == 1 && read(pair[1], &byte, 1) == 1
        && byte == 'y' && !prctl(PR_GET_NAME, name) && name[0] && syscall(1000) == -1 && errno == ENOSYS;
}

void target(int number)
{
    if (files_work() && the_rest_works() && number == 77)
        BUG();
}

int main(void) { target(1); }
