/* LD_PRELOAD stand-in for the amdgpu/KFD kernel driver: enough for the packaged
 * ROCr and HIP runtimes to start and list devices. Nothing can run on them.
 *
 * KFDSIM_ROOT   directory that stands for / for the paths in REDIRECTED
 * KFDSIM_TRACE  if set, log redirected paths and ioctls to stderr
 *
 * A file in the root whose whole text is "!EPERM" or "!EACCES" simulates a
 * denial: under /dev open() and access() fail, under /sys open() works and
 * read() fails, which is how the kernel reports a device cgroup.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/kfd_ioctl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define TRACE(...) \
    do { if (getenv("KFDSIM_TRACE")) fprintf(stderr, "kfdsim: " __VA_ARGS__); } while (0)

/* ---- paths ---- */

static const char *const REDIRECTED[] = {
    "/dev/kfd", "/dev/dri", "/dev/dxg", "/dev/accel", "/sys/class/kfd", "/sys/class/drm",
    "/sys/devices/virtual/kfd", "/sys/devices/system/node", "/sys/bus/pci", "/sys/module/amdgpu",
};

static int under(const char *path, const char *dir) {
    size_t n = strlen(dir);
    return !strncmp(path, dir, n) && (path[n] == '/' || !path[n]);
}

/* Returns `path` itself, or `buf` holding its place in the root. */
static const char *redirect(const char *path, char *buf) {
    const char *root = getenv("KFDSIM_ROOT");
    if (!root || !path) return path;
    for (size_t i = 0; i < sizeof REDIRECTED / sizeof *REDIRECTED; i++) {
        if (!under(path, REDIRECTED[i])) continue;
        TRACE("%s\n", path);
        snprintf(buf, PATH_MAX, "%s%s", root, path);
        return buf;
    }
    return path;
}

static int raw_open(const char *path, int flags) {
    return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0);
}

static void read_text(const char *path, char *text, size_t size) {
    int fd = raw_open(path, O_RDONLY);
    ssize_t n = fd < 0 ? 0 : syscall(SYS_read, fd, text, size - 1);
    text[n > 0 ? n : 0] = 0;
    if (fd >= 0) close(fd);
}

static int denial(const char *path) {
    char text[16];
    read_text(path, text, sizeof text);
    return !strncmp(text, "!EPERM", 6) ? EPERM : !strncmp(text, "!EACCES", 7) ? EACCES : 0;
}

/* Simulated descriptors are empty memfds, recognised by a magic modification time, so dup() and
 * close() need no hooks. The nanoseconds hold the mark: DEVICE, or the errno that read() gives. */
enum { MAGIC_SECONDS = 0x4b4644, DEVICE = 1000 };

static int marked_fd(const char *path, long mark) {
    const struct timespec times[2] = {{MAGIC_SECONDS, mark}, {MAGIC_SECONDS, mark}};
    int fd = memfd_create(strrchr(path, '/') + 1, MFD_CLOEXEC);
    if (fd >= 0 && futimens(fd, times)) abort();
    return fd;
}

static long mark_of(int fd) {
    struct stat st;
    int saved = errno;
    int marked = fd >= 0 && !syscall(SYS_fstat, fd, &st) && st.st_mtim.tv_sec == MAGIC_SECONDS;
    errno = saved;
    return marked ? st.st_mtim.tv_nsec : 0;
}

static int sim_open(int dir, const char *path, int flags, mode_t mode) {
    char buf[PATH_MAX];
    struct stat st;
    if (redirect(path, buf) == path) return syscall(SYS_openat, dir, path, flags, mode);
    if (syscall(SYS_newfstatat, AT_FDCWD, buf, &st, 0)) return -1;
    int denied = denial(buf);
    if (under(path, "/dev") && !S_ISDIR(st.st_mode)) {
        if (!denied) return marked_fd(path, DEVICE);
        errno = denied;
        return -1;
    }
    return denied ? marked_fd(path, denied) : raw_open(buf, flags);
}

#define OPEN_BODY(dir)                                                          \
    va_list ap;                                                                 \
    va_start(ap, flags);                                                        \
    int creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;        \
    mode_t mode = creates ? va_arg(ap, mode_t) : 0;                             \
    va_end(ap);                                                                 \
    return sim_open(dir, path, flags, mode);

int open(const char *path, int flags, ...) { OPEN_BODY(AT_FDCWD) }
int open64(const char *path, int flags, ...) { OPEN_BODY(AT_FDCWD) }
int openat(int dir, const char *path, int flags, ...) { OPEN_BODY(dir) }
int openat64(int dir, const char *path, int flags, ...) { OPEN_BODY(dir) }
int __open_2(const char *path, int flags) { return sim_open(AT_FDCWD, path, flags, 0); }
int __open64_2(const char *path, int flags) { return sim_open(AT_FDCWD, path, flags, 0); }

ssize_t read(int fd, void *to, size_t n) {
    static __typeof__(&read) next;
    long code = mark_of(fd);
    if (code == EPERM || code == EACCES) return errno = code, -1;
    if (!next) next = NEXT(read);
    return next(fd, to, n);
}

static ssize_t denied_read(void *code, char *to, size_t n) {
    (void)to, (void)n;
    errno = (intptr_t)code;
    return -1;
}

FILE *fopen(const char *path, const char *mode) {
    char buf[PATH_MAX];
    const char *real = redirect(path, buf);
    intptr_t code = real == path ? 0 : denial(real);
    if (!code) return NEXT(fopen)(real, mode);
    if (under(path, "/dev")) return errno = code, NULL;
    return fopencookie((void *)code, "r", (cookie_io_functions_t){.read = denied_read});
}
FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }

int faccessat(int dir, const char *path, int how, int flags) {
    char buf[PATH_MAX];
    const char *real = redirect(path, buf);
    if (real == path || !under(path, "/dev")) return NEXT(faccessat)(dir, real, how, flags);
    int code = how & (R_OK | W_OK) ? denial(real) : 0;
    if (code) return errno = code, -1;
    return NEXT(faccessat)(dir, real, F_OK, flags); /* the root itself may be read-only */
}
int access(const char *path, int how) { return faccessat(AT_FDCWD, path, how, 0); }

/* Calls that only need their path moved. stat() shows the root's plain files as they are. */
#define MOVE(type, name, params, ...) \
    type name params { char buf[PATH_MAX]; path = redirect(path, buf); return NEXT(name)(__VA_ARGS__); }

MOVE(DIR *, opendir, (const char *path), path)
MOVE(ssize_t, readlink, (const char *path, char *to, size_t n), path, to, n)
MOVE(int, stat, (const char *path, struct stat *st), path, st)
MOVE(int, stat64, (const char *path, struct stat64 *st), path, st)
MOVE(int, lstat, (const char *path, struct stat *st), path, st)
MOVE(int, lstat64, (const char *path, struct stat64 *st), path, st)
MOVE(int, fstatat, (int dir, const char *path, struct stat *st, int f), dir, path, st, f)
MOVE(int, fstatat64, (int dir, const char *path, struct stat64 *st, int f), dir, path, st, f)
MOVE(int, statx, (int dir, const char *path, int f, unsigned m, struct statx *st), dir, path, f, m, st)

/* ---- /dev/kfd ---- */

void *mmap(void *at, size_t n, int prot, int flags, int fd, off_t offset) {
    if (!(flags & MAP_ANONYMOUS) && mark_of(fd) == DEVICE) { /* device memory is plain memory */
        flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        fd = -1;
        offset = 0;
    }
    return (void *)syscall(SYS_mmap, at, n, prot, flags, fd, offset);
}
void *mmap64(void *at, size_t n, int prot, int flags, int fd, off_t offset) {
    return mmap(at, n, prot, flags, fd, offset);
}

/* The simulated NUMA nodes do not exist, so binding memory to one must not reach the kernel. */
long mbind(void *at, unsigned long n, int mode, const void *mask, unsigned long max, unsigned f) {
    (void)at, (void)n, (void)mode, (void)mask, (void)max, (void)f;
    return 0;
}

static void list_apertures(struct kfd_ioctl_get_process_apertures_new_args *args) {
    struct kfd_process_device_apertures *out = (void *)args->kfd_process_device_apertures_ptr;
    unsigned count = 0;
    for (int node = 0; !out || count < args->num_of_nodes; node++) {
        char path[PATH_MAX], text[32];
        snprintf(path, sizeof path, "%s/sys/devices/virtual/kfd/kfd/topology/nodes/%d/gpu_id",
                 getenv("KFDSIM_ROOT"), node);
        read_text(path, text, sizeof text);
        if (!*text) break;
        unsigned id = 0;
        for (char *c = text; *c >= '0' && *c <= '9'; c++) id = id * 10 + (*c - '0');
        if (!id) continue; /* a CPU, or denied */
        if (out)
            out[count] = (struct kfd_process_device_apertures){
                .gpu_id = id,
                .lds_base = 1ull << 48, .lds_limit = (1ull << 48) + UINT32_MAX,
                .scratch_base = 2ull << 48, .scratch_limit = (2ull << 48) + UINT32_MAX,
                .gpuvm_base = 1 << 24, .gpuvm_limit = (1ull << 47) - 1,
            };
        count++;
    }
    args->num_of_nodes = count;
}

static int kfd_ioctl(unsigned nr, void *arg) {
    static unsigned handles, events;
    TRACE("ioctl 0x%02x\n", nr);
    switch (nr) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION):
        *(struct kfd_ioctl_get_version_args *)arg = (struct kfd_ioctl_get_version_args){1, 14};
        return 0;
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW):
        list_apertures(arg);
        return 0;
    case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS): {
        struct kfd_ioctl_get_clock_counters_args *a = arg;
        struct timespec t;
        clock_gettime(CLOCK_MONOTONIC, &t);
        a->system_clock_freq = 1000000000;
        a->gpu_clock_counter = a->cpu_clock_counter = a->system_clock_counter =
            t.tv_sec * 1000000000ull + t.tv_nsec;
        return 0;
    }
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU): {
        struct kfd_ioctl_alloc_memory_of_gpu_args *a = arg;
        a->handle = (uint64_t)a->gpu_id << 32 | __sync_add_and_fetch(&handles, 1);
        a->mmap_offset = 0;
        return 0;
    }
    case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):
    case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU): { /* same layout */
        struct kfd_ioctl_map_memory_to_gpu_args *a = arg;
        a->n_success = a->n_devices;
        return 0;
    }
    case _IOC_NR(AMDKFD_IOC_CREATE_EVENT): {
        struct kfd_ioctl_create_event_args *a = arg;
        a->event_id = __sync_add_and_fetch(&events, 1);
        a->event_slot_index = a->event_id % KFD_SIGNAL_EVENT_LIMIT;
        return 0;
    }
    case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS): /* nothing ever fires; callers poll their signals */
        usleep(2000);
        ((struct kfd_ioctl_wait_events_args *)arg)->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
        return 0;
    case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE):
        ((struct kfd_ioctl_set_xnack_mode_args *)arg)->xnack_enabled = 0;
        return 0;
    case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE): /* fail rather than let a caller wait for ever */
        return errno = ENOMEM, -1;
    default:
        return 0;
    }
}

int ioctl(int fd, unsigned long request, ...) {
    va_list ap;
    va_start(ap, request);
    void *arg = va_arg(ap, void *);
    va_end(ap);
    if (mark_of(fd) != DEVICE) return syscall(SYS_ioctl, fd, request, arg);
    if (_IOC_TYPE(request) == AMDKFD_IOCTL_BASE) return kfd_ioctl(_IOC_NR(request), arg);
    return errno = ENOTTY, -1;
}

/* ---- libdrm: a device handle is its descriptor ---- */

int drmOpenRender(int minor) {
    char path[40];
    snprintf(path, sizeof path, "/dev/dri/renderD%d", minor);
    return open(path, O_RDWR);
}
int drmClose(int fd) { return close(fd); }

int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor, intptr_t *handle) {
    *major = 3;
    *minor = 57;
    *handle = dup(fd);
    return 0;
}
int amdgpu_device_deinitialize(intptr_t handle) { return close(handle); }
int amdgpu_device_get_fd(intptr_t handle) { return handle; }

/* The product name is that of the render node, which tells partitions apart when nothing else does. */
const char *amdgpu_get_marketing_name(intptr_t handle) {
    static __thread char name[64];
    char link[40];
    snprintf(link, sizeof link, "/proc/self/fd/%d", (int)handle);
    ssize_t n = readlink(link, name, sizeof name - 1); /* "/memfd:renderD128 (deleted)" */
    name[n > 0 ? n : 0] = 0;
    name[strcspn(name, " ")] = 0;
    return strchr(name, ':') ? strchr(name, ':') + 1 : name;
}

int amdgpu_query_gpu_info(intptr_t handle, uint32_t *info) {
    (void)handle;
    enum { FAMILY_ID = 3, COUNTER_KHZ = 18, WORDS = 104 }; /* 32-bit words of amdgpu_gpu_info */
    memset(info, 0, WORDS * sizeof *info);
    info[FAMILY_ID] = 141;
    info[COUNTER_KHZ] = 100000;
    return 0;
}
