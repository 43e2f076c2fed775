/* Preloaded, makes the kernel's refusals happen in a folder of plain files, even to root.
 *
 * REFUSE=SUFFIX:ERRNO,...  opening or testing a path that ends with SUFFIX fails with that number
 * TRACE=1                  writes each path that is opened to standard error
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_refused(const char *path) {
    const char *rule = getenv("REFUSE");
    for (size_t length = strlen(path); rule && *rule;) {
        const char *end = strchrnul(rule, ','), *colon = memrchr(rule, ':', (size_t)(end - rule));
        size_t suffix = (size_t)(colon - rule);
        if (suffix <= length && memcmp(path + length - suffix, rule, suffix) == 0) return errno = atoi(colon + 1);
        rule = *end ? end + 1 : end;
    }
    return 0;
}

static int open_at(int folder, const char *path, int flags) {
    char link[64], above[2048] = "", full[4096];
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    int is_below = folder != AT_FDCWD && readlink(link, above, sizeof above - 1) > 0;
    snprintf(full, sizeof full, "%s%s%s", above, is_below ? "/" : "", path);
    if (getenv("TRACE") && !(flags & O_PATH)) dprintf(2, "open %s\n", full);
    return is_refused(full) ? -1 : (int)syscall(SYS_openat, folder, path, flags, 0600);
}

int open(const char *path, int flags, ...) { return open_at(AT_FDCWD, path, flags); }
int open64(const char *path, int flags, ...) { return open_at(AT_FDCWD, path, flags); }
int openat(int folder, const char *path, int flags, ...) { return open_at(folder, path, flags); }

int access(const char *path, int mode) {
    return mode != F_OK && is_refused(path) ? -1 : (int)syscall(SYS_faccessat, AT_FDCWD, path, mode);
}
