/* LD_PRELOAD library that shows libcuda and NVML a tree from mkroot in place of this machine's NVIDIA files,
 * and hands their ioctls to driver.c. It never reaches a real device.
 *
 * NVSIM_ROOT     the tree
 * NVSIM_VERSION  the driver version to report, which must be the libraries' own
 * NVSIM_TRACE    if set, log paths and calls to stderr
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include "driver.h"

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static const char *const REDIRECTED[] = {
    "/dev/nvidia", "/dev/char/", "/proc/driver/nvidia", "/sys/module/nvidia", "/sys/bus/pci",
    "/sys/devices/system/node", "/usr/bin/nvidia-modprobe", "/tmp/nvidia-mps", "/etc/nvidia",
};

static int starts(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* Returns `path` itself, or `buf` holding its place in the root. */
static const char *redirect(const char *path, char *buf) {
    for (size_t i = 0; path && i < sizeof REDIRECTED / sizeof *REDIRECTED; i++) {
        if (!starts(path, REDIRECTED[i])) continue;
        TRACE("%s\n", path);
        snprintf(buf, PATH_MAX, "%s%s", root(), path);
        return buf;
    }
    return path;
}

/* The device number that the kernel gives `path`, or 0 if it is no NVIDIA node. */
static dev_t device_number(const char *path) {
    unsigned minor;
    if (!strcmp(path, "/dev/nvidiactl")) return makedev(195, CONTROL);
    if (!strcmp(path, "/dev/nvidia-uvm")) return makedev(UVM_MAJOR, 0);
    if (!strcmp(path, "/dev/nvidia-uvm-tools")) return makedev(UVM_MAJOR, 1);
    if (sscanf(path, "/dev/nvidia-caps/nvidia-cap%u", &minor) == 1) return makedev(CAPS_MAJOR, minor);
    return sscanf(path, "/dev/nvidia%u", &minor) == 1 ? makedev(195, minor) : 0;
}

/* A simulated descriptor is a memfd whose modification time holds a magic number and the device's. */
enum { MAGIC_SECONDS = 0x4e5653 };

dev_t device_of(int fd) {
    struct stat st;
    int marked = fd >= 0 && !syscall(SYS_fstat, fd, &st) && st.st_mtim.tv_sec == MAGIC_SECONDS;
    return marked ? st.st_mtim.tv_nsec : 0;
}

static int sim_open(int dir, const char *path, int flags, va_list rest) {
    char buf[PATH_MAX];
    const char *real = redirect(path, buf);
    dev_t device = real == path ? 0 : device_number(path);
    if (!device) return syscall(SYS_openat, dir, real, flags, flags & O_CREAT ? va_arg(rest, int) : 0);
    if ((errno = denial(real)) || (errno = open_device(device))) return -1;
    const struct timespec times[2] = {{MAGIC_SECONDS, device}, {MAGIC_SECONDS, device}};
    int fd = memfd_create("nvsim", MFD_CLOEXEC);
    if (fd >= 0 && futimens(fd, times)) abort();
    return fd;
}

#define OPEN_IN(dir)                           \
    va_list rest;                              \
    va_start(rest, flags);                     \
    int fd = sim_open(dir, path, flags, rest); \
    va_end(rest);                              \
    return fd;

int open(const char *path, int flags, ...) { OPEN_IN(AT_FDCWD) }
int open64(const char *path, int flags, ...) { OPEN_IN(AT_FDCWD) }
int openat(int dir, const char *path, int flags, ...) { OPEN_IN(dir) }
int openat64(int dir, const char *path, int flags, ...) { OPEN_IN(dir) }

FILE *fopen(const char *path, const char *mode) {
    static char devices[] = "Character devices:\n195 nvidia\n195 nvidiactl\n236 nvidia-caps\n235 nvidia-uvm\n\n";
    static char modules[] = "nvidia_uvm 1 0 - Live 0x0\nnvidia 1 1 nvidia_uvm, Live 0x0\n";
    static char memory[] = "Node 0 MemTotal: 16777216 kB\nNode 0 MemFree: 16777216 kB\n";
    char buf[PATH_MAX];
    if (starts(path, "/sys/devices/system/node/") && strstr(path, "/meminfo")) return fmemopen(memory, strlen(memory), "r");
    if (!strcmp(path, "/proc/devices")) return fmemopen(devices, strlen(devices), "r");
    if (!strcmp(path, "/proc/modules")) return fmemopen(modules, strlen(modules), "r");
    return NEXT(fopen)(redirect(path, buf), mode);
}

DIR *opendir(const char *path) {
    char buf[PATH_MAX];
    return NEXT(opendir)(redirect(path, buf));
}

ssize_t readlink(const char *path, char *target, size_t size) {
    char buf[PATH_MAX];
    return syscall(SYS_readlink, redirect(path, buf), target, size);
}

int access(const char *path, int how) {
    char buf[PATH_MAX];
    const char *real = redirect(path, buf);
    if (starts(path, "/sys/module/nvidia") && strstr(path, "/initstate")) return 0;
    int code = how & (R_OK | W_OK) && strstr(real, "/dev/nvidia") ? denial(real) : 0;
    return code ? (errno = code, -1) : syscall(SYS_access, real, how);
}

int __xstat(int version, const char *path, struct stat *st) {
    (void)version;
    char buf[PATH_MAX];
    const char *real = redirect(path, buf);
    if (syscall(SYS_stat, real, st)) return -1;
    if (real != path && (st->st_rdev = device_number(path))) st->st_mode = S_IFCHR | 0666, st->st_uid = st->st_gid = 0;
    return 0;
}
int __xstat64(int version, const char *path, struct stat *st) { return __xstat(version, path, st); }

/* As root, libcuda makes and mends device nodes. It must not touch the real /dev, and may not change the root. */
#define REFUSE_IN_DEV(name, ...) \
    return starts(path, "/dev/") && !starts(path, "/dev/shm") ? (errno = EPERM, -1) : NEXT(name)(__VA_ARGS__)
int __xmknod(int version, const char *path, mode_t mode, dev_t *device) {
    (void)version, (void)path, (void)mode, (void)device;
    return errno = EPERM, -1;
}
int unlink(const char *path) { REFUSE_IN_DEV(unlink, path); }
int remove(const char *path) { REFUSE_IN_DEV(remove, path); }
int symlink(const char *target, const char *path) { REFUSE_IN_DEV(symlink, target, path); }
int mkdir(const char *path, mode_t mode) { REFUSE_IN_DEV(mkdir, path, mode); }
int chmod(const char *path, mode_t mode) { REFUSE_IN_DEV(chmod, path, mode); }
int chown(const char *path, uid_t user, gid_t group) { REFUSE_IN_DEV(chown, path, user, group); }

void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset) {
    if (device_of(fd)) flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, fd = -1, offset = 0;
    return (void *)syscall(SYS_mmap, at, size, protection, flags, fd, offset);
}
void *mmap64(void *at, size_t size, int protection, int flags, int fd, off_t offset) {
    return mmap(at, size, protection, flags, fd, offset);
}

int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    dev_t device = device_of(fd);
    if (!device) return syscall(SYS_ioctl, fd, request, argument);
    int code = serve(device, request, argument);
    return code ? (errno = code, -1) : 0;
}
