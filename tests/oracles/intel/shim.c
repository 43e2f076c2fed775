/* LD_PRELOAD stand-in for the i915 and xe kernel drivers: just enough for Intel's
 * user-space driver to enumerate devices. Nothing submitted is ever executed.
 *
 * GPU paths under /dev and /sys are redirected into the tree at $ZESIM_ROOT, from tests/mkroot.
 * Its folder simulated/intel has a one-line description of each card. Opening a render node gives a sparse
 * memfd, which backs the card's buffers, and ioctls on that descriptor are answered here.
 * ZESIM_TRACE=1 logs paths and ioctls to stderr. */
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
#include <sys/sysmacros.h>
#include <unistd.h>

#include <drm/i915_drm.h>
#include <drm/xe_drm.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define TRACE(...) (getenv("ZESIM_TRACE") ? (void)fprintf(stderr, "zesim: " __VA_ARGS__) : (void)0)
#define PTR(address) ((void *)(uintptr_t)(address))
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { MAX_FDS = 1024, DRM_MAJOR = 226, COMPUTE_ENGINES = 4 };
#define GIB (1ull << 30)
#define BUFFER_STRIDE (4 * GIB) /* buffer N lives at N * BUFFER_STRIDE in the memfd */

struct card {
    char driver[8]; /* empty while the descriptor is not a render node */
    unsigned minor, device, revision, tiles, integrated, render, media_gt;
    unsigned ip_major, ip_minor, ip_revision;
    uint32_t last_id;
};
static struct card cards[MAX_FDS];

static struct card *card_of(int fd) {
    return fd >= 0 && fd < MAX_FDS && cards[fd].driver[0] ? &cards[fd] : NULL;
}

static uint32_t new_id(struct card *c) { return __atomic_add_fetch(&c->last_id, 1, __ATOMIC_RELAXED); }

/* Engine classes have the same numbers in i915 and xe. Returns how many one tile has. */
static unsigned tile_engines(const struct card *c, unsigned engine_class) {
    switch (engine_class) {
    case I915_ENGINE_CLASS_RENDER: return c->render;
    case I915_ENGINE_CLASS_COPY: return 1;
    case I915_ENGINE_CLASS_COMPUTE: return c->integrated ? 1 : COMPUTE_ENGINES;
    default: return 0;
    }
}

/* ---- xe ---- */

static int xe_query(const struct card *c, struct drm_xe_device_query *q) {
    uint64_t buffer[512] = {0};
    void *end = buffer;
    unsigned gts_per_tile = 1 + c->media_gt;

    switch (q->query) {
    case DRM_XE_DEVICE_QUERY_CONFIG: {
        struct drm_xe_query_config *r = end;
        r->num_params = 5;
        r->info[DRM_XE_QUERY_CONFIG_REV_AND_DEVICE_ID] = c->device | c->revision << 16;
        r->info[DRM_XE_QUERY_CONFIG_FLAGS] = c->integrated ? 0 : DRM_XE_QUERY_CONFIG_FLAG_HAS_VRAM;
        r->info[DRM_XE_QUERY_CONFIG_MIN_ALIGNMENT] = 4096;
        r->info[DRM_XE_QUERY_CONFIG_VA_BITS] = 48;
        end = r->info + r->num_params;
        break;
    }
    case DRM_XE_DEVICE_QUERY_GT_LIST: {
        struct drm_xe_query_gt_list *r = end;
        for (unsigned gt = 0; gt < c->tiles * gts_per_tile; gt++)
            r->gt_list[r->num_gt++] = (struct drm_xe_gt){
                .type = gt % gts_per_tile ? DRM_XE_QUERY_GT_TYPE_MEDIA : DRM_XE_QUERY_GT_TYPE_MAIN,
                .tile_id = gt / gts_per_tile,
                .gt_id = gt,
                .reference_clock = 19200000,
                .near_mem_regions = c->integrated ? 1 : 2u << gt / gts_per_tile,
                .ip_ver_major = c->ip_major,
                .ip_ver_minor = c->ip_minor,
                .ip_ver_rev = c->ip_revision};
        end = r->gt_list + r->num_gt;
        break;
    }
    case DRM_XE_DEVICE_QUERY_ENGINES: {
        struct drm_xe_query_engines *r = end;
        for (unsigned tile = 0; tile < c->tiles; tile++) {
            for (unsigned k = 0; k <= DRM_XE_ENGINE_CLASS_COMPUTE; k++)
                for (unsigned i = 0; i < tile_engines(c, k); i++)
                    r->engines[r->num_engines++].instance = (struct drm_xe_engine_class_instance){
                        .engine_class = k, .engine_instance = i, .gt_id = tile * gts_per_tile};
            if (c->media_gt)
                r->engines[r->num_engines++].instance = (struct drm_xe_engine_class_instance){
                    .engine_class = DRM_XE_ENGINE_CLASS_VIDEO_DECODE, .gt_id = tile * gts_per_tile + 1};
        }
        end = r->engines + r->num_engines;
        break;
    }
    case DRM_XE_DEVICE_QUERY_MEM_REGIONS: {
        struct drm_xe_query_mem_regions *r = end;
        for (unsigned i = 0; i <= (c->integrated ? 0 : c->tiles); i++)
            r->mem_regions[r->num_mem_regions++] = (struct drm_xe_mem_region){
                .mem_class = i ? DRM_XE_MEM_REGION_CLASS_VRAM : DRM_XE_MEM_REGION_CLASS_SYSMEM,
                .instance = i,
                .min_page_size = 4096,
                .total_size = 16 * GIB,
                .cpu_visible_size = i ? 16 * GIB : 0};
        end = r->mem_regions + r->num_mem_regions;
        break;
    }
    case DRM_XE_DEVICE_QUERY_HWCONFIG: {
        static const uint32_t table[][3] = {/* key, length, value */
                                            {1, 1, 1},     /* slices */
                                            {2, 1, 8},     /* subslices */
                                            {3, 1, 8},     /* EUs per subslice */
                                            {15, 1, 8},    /* threads per EU */
                                            {62, 1, 8},    /* preemption surface, MiB */
                                            {65, 1, 128}}; /* shared local memory, KiB */
        end = mempcpy(end, table, sizeof table);
        break;
    }
    case DRM_XE_DEVICE_QUERY_GT_TOPOLOGY:
        for (unsigned tile = 0; tile < c->tiles; tile++) {
            static const unsigned types[] = {DRM_XE_TOPO_DSS_COMPUTE, DRM_XE_TOPO_EU_PER_DSS};
            for (unsigned i = 0; i < COUNT(types); i++) {
                struct drm_xe_query_topology_mask *r = end;
                r->gt_id = tile * gts_per_tile;
                r->type = types[i];
                r->num_bytes = 8;
                r->mask[0] = 0xff;
                end = r->mask + r->num_bytes;
            }
        }
        break;
    default:
        return -EINVAL;
    }
    if (q->size && q->data)
        memcpy(PTR(q->data), buffer, (char *)end - (char *)buffer);
    q->size = (char *)end - (char *)buffer;
    return 0;
}

static void xe_signal_fences(uint64_t syncs, uint32_t count) {
    const struct drm_xe_sync *s = PTR(syncs);
    for (uint32_t i = 0; i < count; i++)
        if (s[i].type == DRM_XE_SYNC_TYPE_USER_FENCE && s[i].addr)
            *(uint64_t *)PTR(s[i].addr) = s[i].timeline_value;
}

static int xe_ioctl(struct card *c, unsigned command, void *arg) {
    switch (command) {
    case DRM_XE_DEVICE_QUERY:
        return xe_query(c, arg);
    case DRM_XE_VM_CREATE:
        ((struct drm_xe_vm_create *)arg)->vm_id = new_id(c);
        return 0;
    case DRM_XE_GEM_CREATE:
        ((struct drm_xe_gem_create *)arg)->handle = new_id(c);
        return 0;
    case DRM_XE_EXEC_QUEUE_CREATE:
        ((struct drm_xe_exec_queue_create *)arg)->exec_queue_id = new_id(c);
        return 0;
    case DRM_XE_GEM_MMAP_OFFSET: {
        struct drm_xe_gem_mmap_offset *m = arg;
        m->offset = m->handle * BUFFER_STRIDE;
        return 0;
    }
    case DRM_XE_VM_BIND: {
        struct drm_xe_vm_bind *b = arg;
        xe_signal_fences(b->syncs, b->num_syncs);
        return 0;
    }
    default:
        return 0;
    }
}

/* ---- i915, upstream and out-of-tree ("prelim") ---- */

enum { PRELIM = 1 << 16, PRELIM_QUERY_DISTANCE = PRELIM | 5 };

struct prelim_distance {
    struct i915_engine_class_instance engine;
    struct drm_i915_gem_memory_class_instance region;
    int32_t distance;
};

static void i915_query_item(const struct card *c, struct drm_i915_query_item *item) {
    uint64_t buffer[512] = {0};
    void *end = buffer;

    switch (item->query_id) {
    case DRM_I915_QUERY_MEMORY_REGIONS: {
        struct drm_i915_query_memory_regions *r = end;
        for (unsigned i = 0; i <= (c->integrated ? 0 : c->tiles); i++) {
            struct drm_i915_memory_region_info *m = &r->regions[r->num_regions++];
            m->region.memory_class = i ? I915_MEMORY_CLASS_DEVICE : I915_MEMORY_CLASS_SYSTEM;
            m->region.memory_instance = i ? i - 1 : 0;
            m->probed_size = m->unallocated_size = m->probed_cpu_visible_size = 16 * GIB;
        }
        end = r->regions + r->num_regions;
        break;
    }
    case DRM_I915_QUERY_ENGINE_INFO: {
        struct drm_i915_query_engine_info *r = end;
        for (unsigned k = 0; k <= I915_ENGINE_CLASS_COMPUTE; k++)
            for (unsigned i = 0; i < c->tiles * tile_engines(c, k); i++)
                r->engines[r->num_engines++].engine = (struct i915_engine_class_instance){k, i};
        end = r->engines + r->num_engines;
        break;
    }
    case DRM_I915_QUERY_TOPOLOGY_INFO: {
        struct drm_i915_query_topology_info *r = end;
        *r = (struct drm_i915_query_topology_info){
            .max_slices = 1, .max_subslices = 8, .max_eus_per_subslice = 8,
            .subslice_offset = 1, .subslice_stride = 1, .eu_offset = 2, .eu_stride = 1};
        r->data[0] = 1;
        memset(r->data + 1, 0xff, 9);
        end = r->data + 10;
        break;
    }
    case PRELIM_QUERY_DISTANCE: {
        struct prelim_distance *d = PTR(item->data_ptr);
        unsigned tile = d->engine.engine_instance / tile_engines(c, d->engine.engine_class);
        d->distance = tile == d->region.memory_instance ? 0 : 1000;
        return;
    }
    default:
        item->length = -EINVAL;
        return;
    }
    if (item->length > 0)
        memcpy(PTR(item->data_ptr), buffer, (char *)end - (char *)buffer);
    item->length = (char *)end - (char *)buffer;
}

static int i915_getparam(const struct card *c, drm_i915_getparam_t *p) {
    switch (p->param) {
    case I915_PARAM_CHIPSET_ID: *p->value = c->device; return 0;
    case I915_PARAM_REVISION: *p->value = c->revision; return 0;
    case I915_PARAM_HAS_EXEC_SOFTPIN: *p->value = 1; return 0;
    case I915_PARAM_MMAP_GTT_VERSION: *p->value = 4; return 0;
    case I915_PARAM_CS_TIMESTAMP_FREQUENCY: *p->value = 19200000; return 0;
    default: return -EINVAL;
    }
}

static int i915_ioctl(struct card *c, unsigned command, void *arg) {
    switch (command) {
    case DRM_I915_GETPARAM:
        return i915_getparam(c, arg);
    case DRM_I915_QUERY: {
        struct drm_i915_query *q = arg;
        for (uint32_t i = 0; i < q->num_items; i++)
            i915_query_item(c, (struct drm_i915_query_item *)PTR(q->items_ptr) + i);
        return 0;
    }
    case DRM_I915_GEM_CREATE:
    case DRM_I915_GEM_CREATE_EXT: /* all variants begin with size and handle */
        ((struct drm_i915_gem_create *)arg)->handle = new_id(c);
        return 0;
    case DRM_I915_GEM_USERPTR:
        ((struct drm_i915_gem_userptr *)arg)->handle = new_id(c);
        return 0;
    case DRM_I915_GEM_VM_CREATE:
        ((struct drm_i915_gem_vm_control *)arg)->vm_id = new_id(c);
        return 0;
    case DRM_I915_GEM_CONTEXT_CREATE:
        ((struct drm_i915_gem_context_create *)arg)->ctx_id = new_id(c);
        return 0;
    case DRM_I915_GEM_CONTEXT_GETPARAM: {
        struct drm_i915_gem_context_param *p = arg;
        if (p->param != I915_CONTEXT_PARAM_GTT_SIZE && p->param != I915_CONTEXT_PARAM_VM)
            return -EINVAL;
        p->value = p->param == I915_CONTEXT_PARAM_VM ? new_id(c) : 1ull << 48;
        return 0;
    }
    case DRM_I915_GEM_MMAP_GTT: {
        struct drm_i915_gem_mmap_offset *m = arg;
        m->offset = m->handle * BUFFER_STRIDE;
        return 0;
    }
    default:
        return 0;
    }
}

/* ---- libc entry points ---- */

int ioctl(int fd, unsigned long request, ...) {
    va_list ap;
    va_start(ap, request);
    void *arg = va_arg(ap, void *);
    va_end(ap);

    struct card *c = card_of(fd);
    if (!c)
        return REAL(ioctl)(fd, request, arg);

    unsigned number = _IOC_NR(request);
    int result = 0;
    if (number == _IOC_NR(DRM_IOCTL_VERSION)) {
        struct drm_version *v = arg;
        if (v->name)
            snprintf(v->name, v->name_len, "%s", c->driver);
        v->name_len = strlen(c->driver);
    } else if (number >= DRM_COMMAND_BASE && number < DRM_COMMAND_END) {
        result = (strcmp(c->driver, "xe") ? i915_ioctl : xe_ioctl)(c, number - DRM_COMMAND_BASE, arg);
    } else if (number != _IOC_NR(DRM_IOCTL_GEM_CLOSE)) {
        result = -EINVAL;
    }
    TRACE("renderD%u ioctl %#x = %d\n", c->minor, number, result);
    if (result)
        errno = -result;
    return result ? -1 : 0;
}

static int starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static const char *redirect(const char *path, char *buffer) {
    static const char *const prefixes[] = {"/dev/dri", "/sys/bus/pci", "/sys/class/drm", "/sys/class/intel_pmt",
                                           "/sys/dev/char/226:", "/sys/devices/pci"};
    const char *root = getenv("ZESIM_ROOT");
    for (unsigned i = 0; root && path && i < COUNT(prefixes); i++)
        if (starts_with(path, prefixes[i])) {
            TRACE("path %s\n", path);
            snprintf(buffer, PATH_MAX, "%s%s", root, path);
            return buffer;
        }
    return path;
}
#define REDIRECT(path) redirect(path, (char[PATH_MAX]){0})

/* Trades a descriptor of a plain file for one that stands for the render node at `path`. */
static int open_render_node(int plain, const char *path) {
    char refusal[16] = {0}, node[PATH_MAX], description[PATH_MAX];
    int is_refused = read(plain, refusal, sizeof refusal - 1) > 0 && refusal[0] == '!';
    close(plain);
    if (is_refused) {
        errno = starts_with(refusal, "!EPERM") ? EPERM : EACCES;
        return -1;
    }

    if (!realpath(path, node)) return -1;
    snprintf(description, sizeof description, "%s/simulated/intel%s", getenv("ZESIM_ROOT"), strrchr(node, '/'));
    FILE *file = REAL(fopen)(description, "re");
    if (!file) return -1; /* another vendor's card */
    struct card c = {0};
    int fields = fscanf(file, "%7s %u %x %x %u %u %u %u %u.%u.%u", c.driver, &c.minor, &c.device, &c.revision, &c.tiles,
                        &c.integrated, &c.render, &c.media_gt, &c.ip_major, &c.ip_minor, &c.ip_revision);
    fclose(file);
    if (fields != 11) {
        fprintf(stderr, "zesim: %s is garbled\n", description);
        abort();
    }

    int fd = memfd_create("zesim", MFD_CLOEXEC);
    if (fd < 0 || fd >= MAX_FDS || ftruncate(fd, 1ull << 52)) {
        perror("zesim: cannot back a render node");
        abort();
    }
    cards[fd] = c;
    return fd;
}

int open(const char *path, int flags, ...) {
    va_list ap;
    va_start(ap, flags);
    mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(ap, mode_t) : 0;
    va_end(ap);

    int fd = REAL(open)(REDIRECT(path), flags, mode);
    return fd >= 0 && starts_with(path, "/dev/dri/") && strstr(path, "render") ? open_render_node(fd, REDIRECT(path)) : fd;
}
int open64(const char *path, int flags, ...) __attribute__((alias("open")));

int close(int fd) {
    if (card_of(fd))
        cards[fd].driver[0] = 0;
    return REAL(close)(fd);
}

int fstat(int fd, struct stat *st) {
    int result = REAL(fstat)(fd, st);
    if (!result && card_of(fd)) {
        st->st_mode = S_IFCHR | 0666;
        st->st_rdev = makedev(DRM_MAJOR, cards[fd].minor);
    }
    return result;
}

DIR *opendir(const char *path) { return REAL(opendir)(REDIRECT(path)); }
FILE *fopen(const char *path, const char *mode) { return REAL(fopen)(REDIRECT(path), mode); }
FILE *fopen64(const char *path, const char *mode) { return REAL(fopen64)(REDIRECT(path), mode); }
int access(const char *path, int mode) { return REAL(access)(REDIRECT(path), mode); }
int stat(const char *path, struct stat *st) { return REAL(stat)(REDIRECT(path), st); }
ssize_t readlink(const char *path, char *out, size_t size) { return REAL(readlink)(REDIRECT(path), out, size); }
