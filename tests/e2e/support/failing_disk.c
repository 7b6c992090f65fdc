// Preloaded into a replica. Once the file $FAULT exists, its disk is full ($FAULT_KIND is "full")
// or fails to sync (anything else).
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fails(int fd, int is_write) {
    struct stat file;
    int is_full = strcmp(getenv("FAULT_KIND"), "full") == 0;
    if (is_write != is_full || fd <= STDERR_FILENO || fstat(fd, &file) || !S_ISREG(file.st_mode))
        return 0;
    if (access(getenv("FAULT"), F_OK)) return 0;
    errno = is_full ? ENOSPC : EIO;
    return 1;
}

int fsync(int fd) { return fails(fd, 0) ? -1 : syscall(SYS_fsync, fd); }

int fdatasync(int fd) { return fails(fd, 0) ? -1 : syscall(SYS_fdatasync, fd); }

ssize_t write(int fd, const void *bytes, size_t length) {
    return fails(fd, 1) ? -1 : syscall(SYS_write, fd, bytes, length);
}

ssize_t pwrite64(int fd, const void *bytes, size_t length, off64_t at) {
    return fails(fd, 1) ? -1 : syscall(SYS_pwrite64, fd, bytes, length, at);
}
