/* Preloaded, makes one call on the files under VISDEV_ROOT fail, and says so on standard error.
 *
 * FAIL=N:ERRNO  the Nth such call, counted from 1, fails with that number
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

/* A call on a descriptor has no path. The program has no other files open. */
static int fails(const char *call, const char *path) {
    static int calls;
    int turn, error;
    const char *root = getenv("VISDEV_ROOT");
    if (path && strncmp(path, root, strlen(root)) != 0) return 0;
    if (sscanf(getenv("FAIL"), "%d:%d", &turn, &error) != 2 || ++calls != turn) return 0;
    dprintf(2, "failed %s %s\n", call, path ? path + strlen(root) : "");
    return errno = error;
}

int open64(const char *path, int flags, ...) { return fails("open", path) ? -1 : REAL(open64)(path, flags); }
ssize_t read(int file, void *to, size_t size) { return fails("read", NULL) ? -1 : REAL(read)(file, to, size); }
off64_t lseek64(int file, off64_t to, int from) { return fails("lseek", NULL) ? -1 : REAL(lseek64)(file, to, from); }
int access(const char *path, int mode) { return fails("access", path) ? -1 : REAL(access)(path, mode); }
DIR *opendir(const char *path) { return fails("opendir", path) ? NULL : REAL(opendir)(path); }
struct dirent64 *readdir64(DIR *folder) { return fails("readdir", NULL) ? NULL : REAL(readdir64)(folder); }

ssize_t readlink(const char *path, char *to, size_t size) {
    return fails("readlink", path) ? -1 : REAL(readlink)(path, to, size);
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *to) {
    /* Rust passes NULL to learn whether the kernel has this call, though the header forbids it. */
    const char *volatile given = path;
    return given && fails("statx", given) ? -1 : REAL(statx)(folder, path, flags, mask, to);
}
