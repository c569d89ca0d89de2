/* Preloaded into retake, it makes the disk full for all of the output folder but the corpus. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((constructor)) static void spare_children(void) { unsetenv("LD_PRELOAD"); }

ssize_t write(int descriptor, const void *data, size_t size)
{
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/retake-out/") && !strstr(path, "/corpus/"))
        return errno = ENOSPC, -1;
    return syscall(SYS_write, descriptor, data, size);
}
