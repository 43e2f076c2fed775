/* Preloaded, makes the kernel's refusals happen in a folder of plain files, even to root.
 *
 * A file that starts with "!EPERM" or "!EACCES", as the node builder writes them, fails access() and read() with that
 * error. Opening a device node, which would wake a real GPU, aborts.
 *
 * REFUSE=SUFFIX:ERRNO,...  opening, listing or testing a path that ends with SUFFIX fails with that number
 * AS_USER=UID              geteuid() gives that number
 * TRACE=1                  writes each path that is opened or listed to standard error
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* These two set errno and return it, or return 0. */
static int is_refused_by_name(const char *path) {
    const char *rule = getenv("REFUSE");
    for (size_t length = strlen(path); rule && *rule;) {
        const char *end = strchrnul(rule, ','), *colon = memrchr(rule, ':', (size_t)(end - rule));
        size_t suffix = (size_t)(colon - rule);
        if (suffix <= length && memcmp(path + length - suffix, rule, suffix) == 0) return errno = atoi(colon + 1);
        rule = *end ? end + 1 : end;
    }
    return 0;
}

static int is_refused_by_content(const char *text, long length) {
    if (length >= 6 && memcmp(text, "!EPERM", 6) == 0) return errno = EPERM;
    if (length >= 7 && memcmp(text, "!EACCES", 7) == 0) return errno = EACCES;
    return 0;
}

static int is_plain_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static int open_at(int folder, const char *path, int flags) {
    char link[64], above[2048] = "", full[4096];
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    int is_below = folder != AT_FDCWD && readlink(link, above, sizeof above - 1) > 0;
    snprintf(full, sizeof full, "%s%s%s", above, is_below ? "/" : "", path);
    if (getenv("TRACE") && !(flags & O_PATH)) dprintf(2, "open %s\n", full);
    if (fnmatch("*/dev/@(nvidia*|kfd|dri/*render*)", full, FNM_EXTMATCH) == 0 && is_plain_file(full)) abort();
    return is_refused_by_name(full) ? -1 : (int)syscall(SYS_openat, folder, path, flags, 0600);
}

int open(const char *path, int flags, ...) { return open_at(AT_FDCWD, path, flags); }
int open64(const char *path, int flags, ...) { return open_at(AT_FDCWD, path, flags); }
int openat(int folder, const char *path, int flags, ...) { return open_at(folder, path, flags); }

DIR *opendir(const char *path) {
    int folder = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? NULL : fdopendir(folder);
}

uid_t geteuid(void) { return getenv("AS_USER") ? (uid_t)atoi(getenv("AS_USER")) : (uid_t)syscall(SYS_geteuid); }

ssize_t read(int file, void *to, size_t size) {
    long length = syscall(SYS_read, file, to, size);
    return is_refused_by_content(to, length) ? -1 : length;
}

int access(const char *path, int mode) {
    if (mode != F_OK && is_refused_by_name(path)) return -1;
    if (syscall(SYS_faccessat, AT_FDCWD, path, mode) != 0) return -1;
    if (!(mode & (R_OK | W_OK)) || !is_plain_file(path)) return 0;

    char text[8];
    int file = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = syscall(SYS_read, file, text, sizeof text);
    close(file);
    return is_refused_by_content(text, length) ? -1 : 0;
}
