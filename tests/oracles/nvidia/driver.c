/* Plays NVIDIA's kernel module, as far as starting CUDA or NVML and listing devices and processes needs. Nothing can
 * run on it. Numbers and offsets are those of the open kernel module's interface. A call that is not named here
 * succeeds and changes nothing. Finding, ordering and masking the GPUs is left to the libraries. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "driver.h"

enum { MAX_GPUS = 32, MAX_LINKS = 32, MAX_INSTANCES = 256, MAX_OBJECTS = 8192, GPCS = 8, KIB = 40 << 20, NONE = -1 };
enum { OK = 0, NO_PERMISSION = 0x1b, INVALID_ARGUMENT = 0x1f, NOT_SUPPORTED = 0x56 };

/* The fields of the parameter block `p`, by byte offset. */
#define AT(at) ((char *)p + (at))
#define U8(at) (*(uint8_t *)AT(at))
#define U16(at) (*(uint16_t *)AT(at))
#define U32(at) (*(uint32_t *)AT(at))
#define POINTER(at) (*(void **)AT(at))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* ---- the machine ---- */

struct uuid { char text[48]; uint8_t bytes[16]; };

/* The far end of one NVLink. Its kinds are numbered as the kernel module numbers them. */
enum { TO_CPU = 1, TO_GPU = 2, TO_SWITCH = 3 };
struct link { uint32_t kind, version, domain, bus, slot; };

/* In the order of their minors, which is the order in which the kernel found them. */
static struct gpu {
    uint32_t id, domain, bus, slot, minor, product, arch, sms, excluded, mig, opened, link_count;
    struct link links[MAX_LINKS];
    struct uuid uuid;
    char name[64];
} gpus[MAX_GPUS];
static struct instance { uint32_t minor, gi, ci; struct uuid uuid; } instances[MAX_INSTANCES];
static unsigned gpu_count, instance_count;

#define EACH_GPU for (struct gpu *g = gpus; g < gpus + gpu_count; g++)
#define EACH_INSTANCE(gpu) \
    for (struct instance *i = instances; i < instances + instance_count; i++) if (i->minor == (gpu)->minor)

const char *root(void) { return getenv("NVSIM_ROOT") ?: "/nonexistent"; }

static int slurp(const char *path, char *text, size_t size) {
    int fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);
    text[length > 0 ? length : 0] = 0;
    return fd < 0 ? -1 : close(fd);
}

int denial(const char *path) {
    char text[16];
    if (slurp(path, text, sizeof text)) return errno;
    return !strncmp(text, "!EPERM", 6) ? EPERM : !strncmp(text, "!EACCES", 7) ? EACCES : 0;
}

static void decode(struct uuid *uuid) {
    const char *digits = uuid->text + 4;
    for (int i = 0; i < 16; i++, digits += 2) sscanf(digits += *digits == '-', "%2hhx", &uuid->bytes[i]);
}

static void load(void) {
    static char text[1 << 16];
    char path[PATH_MAX], *rest = text;
    snprintf(path, sizeof path, "%s/simulated/nvidia", root());
    if (gpu_count || slurp(path, text, sizeof text)) return;
    for (char *line; (line = strsep(&rest, "\n")) && gpu_count < MAX_GPUS && instance_count < MAX_INSTANCES;) {
        struct gpu *g = &gpus[gpu_count];
        struct instance *i = &instances[instance_count];
        if (sscanf(line, "gpu %x:%x:%x.0 %u %x %u %u %u %u %47s %63[^\n]", &g->domain, &g->bus, &g->slot, &g->minor,
                   &g->product, &g->arch, &g->sms, &g->excluded, &g->mig, g->uuid.text, g->name) == 11)
            g->id = (g->domain & 0xffff) << 16 | g->bus << 8 | g->slot, decode(&g->uuid), gpu_count++;
        if (sscanf(line, "mig %u %u %u %47s", &i->minor, &i->gi, &i->ci, i->uuid.text) == 4)
            decode(&i->uuid), instance_count++;
        struct link l;
        unsigned minor, count; /* These lines follow those of the GPUs. */
        if (sscanf(line, "link %u %u %u %u %x:%x:%x", &minor, &count, &l.version, &l.kind, &l.domain, &l.bus, &l.slot) == 7)
            EACH_GPU while (g->minor == minor && count && g->link_count < MAX_LINKS) g->links[g->link_count++] = l, count--;
    }
}

int open_device(dev_t device) {
    load();
    if (major(device) != 195 || minor(device) == CONTROL) return 0;
    EACH_GPU if (g->minor == minor(device)) return g->excluded ? EPERM : (g->opened = 1, 0);
    return ENODEV;
}

/* ---- objects ---- */

enum { MONITOR = 0xc640 }; /* The class that lets its client watch all MIG instances. */

/* An object inherits its parent's GPU and MIG instance. */
static struct object { uint32_t client, handle, gi, ci; struct gpu *gpu; uint32_t parent, class; } objects[MAX_OBJECTS];
static unsigned object_count;

static struct object find(uint32_t client, uint32_t handle) {
    for (unsigned i = object_count; i--;)
        if (objects[i].client == client && objects[i].handle == handle) return objects[i];
    return (struct object){.client = client, .handle = handle, .gi = NONE, .ci = NONE};
}

static uint32_t allocate(uint32_t client, uint32_t parent, uint32_t *handle, uint32_t class, void *p) {
    static uint32_t next_handle = 0xc1d00001;
    struct object object = find(client, parent);
    object.handle = *handle = *handle ?: next_handle++, object.parent = parent, object.class = class;
    TRACE("alloc %#x\n", class);
    if (class == 0x80) { /* a device */
        if (U32(0) >= gpu_count || !gpus[U32(0)].opened) return NO_PERMISSION;
        object.gpu = &gpus[U32(0)];
    }
    if (class == 0xc637 || class == 0xc638) { /* a GPU instance or a compute instance, each behind a capability */
        int exists = 0, first = major(device_of(U32(0))) == CAPS_MAJOR;
        if (!first && major(device_of(U32(8))) != CAPS_MAJOR) return NO_PERMISSION;
        *(class == 0xc637 ? &object.gi : &object.ci) = U32(first ? 8 : 0);
        EACH_INSTANCE(object.gpu) exists |= i->gi == object.gi && (class == 0xc637 || i->ci == object.ci);
        if (!exists) return INVALID_ARGUMENT;
    }
    if (object_count + 2 > MAX_OBJECTS) abort();
    if (class == 0xc637) /* Its parent is now confined to that instance. */
        objects[object_count] = find(client, parent), objects[object_count++].gi = object.gi;
    if (object.gpu || class == MONITOR) objects[object_count++] = object;
    return OK;
}

/* ---- processes ---- */

enum { MAX_PIDS = 950, MAX_PID_ROWS = 200 };
struct process { uint32_t pid, gi, ci; };

static int within(uint32_t id, uint32_t scope) { return scope == (uint32_t)NONE || id == scope; }

/* Under MIG a monitor sees every process, and any other client those of the instance that it last subscribed to. */
static uint32_t confine(struct object object, struct process *scope) {
    for (struct object *o = objects; o < objects + object_count; o++) {
        if (o->client != object.client) continue;
        if (o->class == MONITOR) return scope->gi = scope->ci = NONE, OK;
        if (o->gpu == object.gpu && (o->class == 0xc637 || o->class == 0xc638)) scope->gi = o->gi, scope->ci = o->ci;
    }
    return object.gi == (uint32_t)NONE ? NO_PERMISSION : OK;
}

/* Reads the GPU's file anew, so that a test can change it at any time. Without that file no client is refused. */
static uint32_t processes(struct object object, struct process *to, unsigned *count) {
    char path[PATH_MAX], text[32 * MAX_PIDS], *rest = text;
    struct process scope = {0, NONE, NONE};
    unsigned partitioned = 0;
    *count = 0;
    snprintf(path, sizeof path, "%s/simulated/nvidia-processes/%u", root(), object.gpu->minor);
    if (slurp(path, text, sizeof text)) return OK;
    EACH_INSTANCE(object.gpu) partitioned = 1;
    if (partitioned && confine(object, &scope)) return NO_PERMISSION;
    for (char *line; (line = strsep(&rest, "\n")) && *count < MAX_PIDS;) {
        struct process one = {0, NONE, NONE};
        if (sscanf(line, "%u %u %u", &one.pid, &one.gi, &one.ci) == 2) one.ci = 0;
        if (one.pid && within(one.gi, scope.gi) && within(one.ci, scope.ci)) to[(*count)++] = one;
    }
    return OK;
}

/* The processes that hold an object of a class. Each holds a sub-device and a compute class, which ends in 0xc0. */
static uint32_t list_pids(struct object object, void *p) {
    struct process all[MAX_PIDS];
    uint32_t count, status = processes(object, all, &count);
    U32(8) = !U32(0) && (U32(4) == 0x2080 || U8(4) == 0xc0) ? count : 0;
    for (unsigned n = 0; n < U32(8); n++) U32(12 + 4 * n) = all[n].pid;
    return status;
}

/* Each row names a process, and gets its memory, always 1 MiB, and its instance. One that has ended gets neither. */
static uint32_t describe_pids(struct object object, void *p, uint32_t size) {
    struct process all[MAX_PIDS];
    uint32_t count, status = processes(object, all, &count), row = (size - 8) / MAX_PID_ROWS;
    if (U32(0) > MAX_PID_ROWS) return INVALID_ARGUMENT;
    for (unsigned at = 8; at < 8 + row * U32(0); at += row) {
        memset(AT(at + 8), 0, row - 16), memset(AT(at + row - 8), 0xff, 8);
        for (struct process *one = all; one < all + count; one++)
            if (one->pid == U32(at)) U32(at + 16) = 1 << 20, U32(at + row - 8) = one->ci, U32(at + row - 4) = one->gi;
    }
    return status;
}

/* ---- controls ---- */

static uint32_t give_uuid(const struct uuid *uuid, uint32_t flags, void *to, uint32_t *length) {
    memcpy(to, flags & 2 ? (void *)uuid->bytes : uuid->text, *length = flags & 2 ? 16 : 41);
    return OK;
}

/* Answers a list of (index, value) pairs, which older libraries pass by pointer. */
static uint32_t fill(void *p, int by_pointer, const uint32_t *values, size_t known) {
    uint32_t *pair = by_pointer ? POINTER(8) : AT(4);
    for (unsigned left = U32(0); left--; pair += 2) pair[1] = pair[0] < known ? values[pair[0]] : 0;
    return OK;
}
#define FILL(by_pointer, ...) fill(p, by_pointer, (uint32_t[]){__VA_ARGS__}, LENGTH(((uint32_t[]){__VA_ARGS__})))

static struct gpu *with_id(uint32_t id) {
    EACH_GPU if (g->id == id) return g;
    return NULL;
}

static struct gpu *peer(const struct link *l) {
    return l->kind == TO_GPU ? with_id((l->domain & 0xffff) << 16 | l->bus << 8 | l->slot) : NULL;
}

static uint32_t link_mask(const struct gpu *g) { return (1ull << g->link_count) - 1; }

/* What one GPU may do with another: write, read, and use NVLink and atomics. Without a link it may do nothing. */
static uint32_t peer_caps(const struct gpu *from, const struct gpu *to) {
    for (unsigned n = 0; from && to && n < from->link_count; n++)
        if (peer(&from->links[n]) == to || (from->links[n].kind == TO_SWITCH && to->links[0].kind == TO_SWITCH)) return 0x1b;
    return 0;
}

/* Fills one link's row of the status. A far end at 0000:00:00 has no address, as a switch has none in a VM. */
static void link_status(const struct gpu *g, unsigned n, void *p) {
    const struct link *l = &g->links[n];
    U32(0) = 0x110b, U8(4) = 1, U8(5) = l->version < 5 ? 8 : l->version < 7 ? 4 : 2, U32(8) = 3; /* caps, lanes, active */
    U8(15) = U8(16) = l->version, U32(36) = 200000 / U8(5), U32(48) = 25000000000 / 1024, U8(56) = 1, U8(59) = n;
    U32(88) = l->domain || l->bus || l->slot, U32(92) = l->domain, U16(96) = l->bus, U16(98) = l->slot, U32(112) = l->kind;
    if (peer(l)) U32(104) = peer(l)->product << 16 | 0x10de;
    U32(136) = 1, U32(140) = g->domain, U16(144) = g->bus, U16(146) = g->slot, U32(160) = TO_GPU;
}

static uint32_t system_control(uint32_t client, uint32_t command, void *p, uint32_t size) {
    struct gpu *named = NULL;
    unsigned n = 0;
    EACH_GPU if (size >= 4 && g->id == U32(0)) named = g;
    switch (command) {
    case 0x101: /* the driver's version */
        for (int at = 8; at <= 24; at += 8) if (POINTER(at)) strcpy(POINTER(at), getenv("NVSIM_VERSION") ?: "");
        U32(0) = 80;
        return OK;
    case 0x12b: /* what two GPUs may do with each other, and for each ability 0 or why not */
        U32(132) = peer_caps(with_id(U32(0)), with_id(U32(4)));
        memset(AT(144), 5, 9), memset(AT(144), U32(132) ? 0 : 5, 4);
        return OK;
    case 0x13a: /* the same, between two groups of up to eight; an empty second group means the first */
        for (; n < 64; n++)
            U32(72 + 4 * n) = peer_caps(with_id(U32(8 + n / 8 * 4)), with_id(U32((U32(4) ? 40 : 8) + n % 8 * 4)));
        return OK;
    case 0x201: /* the attached GPUs */
    case 0x214: /* the probed ones */
        memset(p, 0xff, size < 256 ? size : 256);
        EACH_GPU if (command == 0x201 ? g->opened : !g->excluded) U32(4 * n++) = g->id;
        return OK;
    case 0x288: /* every GPU or, under MIG, its compute instances */
        EACH_GPU {
            if (!g->excluded && !g->mig) memcpy(AT(4 + 12 * n++), (uint32_t[]){g->id, NONE, NONE}, 12);
            EACH_INSTANCE(g) memcpy(AT(4 + 12 * n++), (uint32_t[]){g->id, i->gi, i->ci}, 12);
        }
        U32(0) = n;
        return OK;
    case 0x202: /* a GPU's instance numbers, in two versions */
    case 0x205:
        if (!named || !named->opened) return INVALID_ARGUMENT;
        U32(4) = U32(12) = 0, U32(8) = named - gpus;
        memcpy(AT(size - 12), (uint32_t[]){named->id, named - gpus, NONE}, 12);
        return OK;
    case 0x21b: /* its PCI address */
        if (!named) return INVALID_ARGUMENT;
        U32(4) = named->domain, U16(8) = named->bus, U16(10) = named->slot;
        return OK;
    case 0x275: return named ? give_uuid(&named->uuid, U32(4), AT(8), &U32(264)) : INVALID_ARGUMENT;
    case 0xd02: return U32(8) = U32(4) == 1 ? find(client, U32(0)).parent : find(client, U32(0)).class, OK;
    case 0xd01: return U32(8) = 3, OK; /* any memory is registers, so that it can be mapped */
    default: return OK;
    }
}

static unsigned classes(const struct gpu *g, uint32_t *to) {
    static const uint32_t common[] = {0x3e, 0x40, 0x70, 0x71, 0x79, 0x80, 0xde, 0x2080, 0x2081, 0x503b, 0x503c, 0x50a0,
                                      0x9067, 0x90e7, 0x90f1, 0xa06c, 0xc361, 0xc637, 0xc638};
    /* The architecture, then its classes for compute, channels, copies, user mode and graphics. */
    static const uint32_t own[][6] = {
        {75, 0xc5c0, 0xc46f, 0xc5b5, 0xc461, 0xc597}, {80, 0xc6c0, 0xc56f, 0xc6b5, 0xc561, 0xc697},
        {86, 0xc7c0, 0xc56f, 0xc7b5, 0xc561, 0xc797}, {89, 0xc9c0, 0xc56f, 0xc7b5, 0xc561, 0xc997},
        {90, 0xcbc0, 0xc86f, 0xc8b5, 0xc661, 0xcb97}};
    for (unsigned i = 0; to && i < LENGTH(own); i++)
        if (own[i][0] == g->arch) memcpy(mempcpy(to, common, sizeof common), &own[i][1], 20);
    return LENGTH(common) + 5;
}

static uint32_t tpc_mask(const struct gpu *g, unsigned gpc) { return (1 << (g->sms / 2 + GPCS - 1 - gpc) / GPCS) - 1; }

/* A GPU instance's own UUID, which no mask or tool shows. */
static void gi_uuid(struct object object, uint8_t *to) { memcpy(to, object.gpu->uuid.bytes, 16), to[15] ^= object.gi + 1; }

static uint32_t gpu_control(struct object object, uint32_t command, void *p, uint32_t size) {
    struct gpu *g = object.gpu;
    unsigned n = 0;
    switch (command) {
    case 0x800201: return U32(0) = classes(g, POINTER(8)), OK;
    case 0x800292: return U32(0) = classes(g, &U32(4)), OK;
    case 0x800280: return U32(0) = 1, OK; /* sub-devices */
    case 0x20800110: return strcpy(AT(4), g->name), OK;
    case 0x20800142: return U32(0) = g->id, OK;
    case 0x2080014a: return give_uuid(&g->uuid, U32(4), AT(12), &U32(8));
    case 0x20800170: return memcpy(p, (uint32_t[]){4, 1, 9, 10, 11}, 20), OK; /* one graphics and three copy engines */
    case 0x20801801: return U32(0) = g->product << 16 | 0x10de, U32(12) = g->product, OK;
    case 0x20801701: /* architecture, chip and revision */
        U32(0) = g->arch == 75 ? 0x160 : g->arch == 89 ? 0x190 : g->arch == 90 ? 0x180 : 0x170;
        U32(4) = g->arch % 10 ? 2 : 0, U32(8) = 0xa1;
        return OK;
    case 0x20800101: /* the MIG mode: 1 is on, 2 is off */
    case 0x20800102: return FILL(command & 1, [0x2a] = g->mig ? 1 : 2);
    case 0x20801802: /* the bus */
    case 0x20801823: return FILL(!(command & 1), [0] = 3, [0xf] = g->bus, [0x10] = g->slot, [0x2c] = g->domain);
    case 0x20801301: /* memory */
    case 0x20801303:
        return FILL(!(command & 2), [4] = 10, [5] = KIB, [7] = KIB, [8] = KIB, [9] = KIB, [0xb] = 5120, [0xd] = 15,
                    [0x16] = KIB, [0x19] = 10, [0x1b] = 40 << 20, [0x20] = KIB, [0x22] = 20, [0x23] = 80, [0x3b] = NONE);
    case 0x20801201: /* the shape of the compute engine */
    case 0x20801228:
        return FILL(command & 1, [3] = 32, [7] = GPCS, [8] = g->sms / 2, [9] = g->sms / 2, [0xa] = 512, [0xb] = 128,
                    [0xc] = g->arch / 10 << 8 | g->arch % 10, [0xd] = 64, [0xe] = 32, [0x11] = 32, [0x12] = 32,
                    [0x13] = 1, [0x14] = GPCS, [0x15] = 12, [0x17] = 9, [0x1c] = 3, [0x1d] = 64 * g->sms, [0x1e] = 3,
                    [0x20] = 2, [0x24] = 8, [0x2a] = 9, [0x2c] = 64, [0x2d] = 2, [0x2e] = 64, [0x35] = 7, [0x3a] = 3);
    case 0x20802a0a: /* what the copy engines can do, and which are there */
        return memcpy(p, (uint8_t[]){0x1c, 0, 0x1c, 0, 0x1c}, 5), U32((size - 1) / 32 * 32) = 7, OK;
    case 0x2080122a: return U32(16) = (1 << GPCS) - 1, OK;
    case 0x2080122b: return U32(20) = tpc_mask(g, U32(16)), OK;
    case 0x2080121b: { /* where each SM sits; the size of a row varies by version */
        unsigned row = (size - 24) / 512;
        for (; n < g->sms; n++) memcpy(AT(n * row), (uint16_t[9]){n / 2 % GPCS, n / 2 / GPCS, n % 2, n / 2,
                                                                  n / 2 % GPCS, n / 2 / GPCS, 0, 0, n / 2 / GPCS}, row);
        U16(size - 24) = g->sms, U16(size - 22) = g->sms / 2;
        return OK;
    }
    case 0x20803801: /* queries: 1 counts the GPCs, 2 maps one, 3 gives its TPCs */
        for (n = 8; n < 8 + 20u * U16(0); n += 20)
            if (U16(n) == 1) U32(n + 8) = GPCS;
            else U32(n + 12) = U16(n) == 3 ? tpc_mask(g, U32(n + 8)) : U16(n) == 2 ? U32(n + 8) : 0;
        return OK;
    case 0x20803001: /* NVLink's abilities, versions and links */
        if (g->link_count) U32(0) = 0x110b, memset(AT(4), g->links[0].version, 4), U32(8) = U32(12) = link_mask(g);
        return OK;
    case 0x20803002: /* each link's state and far end, in the layout of 550 */
        if (!g->link_count || size != 8 + 184 * MAX_LINKS) return NOT_SUPPORTED;
        for (U32(0) = link_mask(g); n < g->link_count; n++) link_status(g, n, AT(8 + 184 * n));
        return OK;
    case 0x2080018b: /* the GPU instances */
        EACH_INSTANCE(g) if (!n || U32(4 * n - 4) != i->gi) U32(4 * n++) = i->gi;
        return U32(36) = n, OK;
    case 0x2080018d: return list_pids(object, p);
    case 0x2080018e: return describe_pids(object, p, size);
    case 0x20800185: /* the one profile, which every GPU instance has */
        return memcpy(p, (uint32_t[]){1, 0, 0, 7, 0, 7, 7, 0, 63, g->sms, 7, 0, 0, 0, 0, 0, 0, 10}, 72), OK;
    case 0x20800175: /* their sizes */
        if (size < 1800) return NOT_SUPPORTED;
        EACH_INSTANCE(g) {
            unsigned row = (size - 8) / 8;
            if ((!U8(size - 4) && i->gi != object.gi) || (n && U32(row * (n - 1)) == i->gi)) continue;
            memcpy(AT(row * n), (uint32_t[]){i->gi, 0, 7, 63, g->sms, 7, 0, 0, 0, 0, 7, 7, 0, 1, 1, 1, 1, 1, 1, 1}, 80);
            U32(row * n + 188) = 10, U8(row * n++ + 208) = 1;
        }
        return U32(size - 8) = n, OK;
    case 0x208001a2: /* the one profile of compute instances; newer versions put a flag first */
        return memcpy(AT(size % 20 - 4), (uint32_t[]){1, 5, 0, 1, 9, 14}, 24), OK;
    case 0xc6370103: /* the compute instances of one, with their sizes */
        EACH_INSTANCE(g) if (i->gi == object.gi) {
            memcpy(AT(36 + 52 * n), (uint32_t[]){1, 0, 9, 1, 0, 0, 0, 0, 0, 0, 14, n, 5}, 52);
            U32(4 + 4 * n++) = i->ci;
        }
        return U32(0) = n, OK;
    case 0xc6370104: /* and with their UUIDs */
        EACH_INSTANCE(g) if (i->gi == object.gi) strcpy(AT(36 + 41 * n), i->uuid.text), U32(4 + 4 * n++) = i->ci;
        return U32(0) = n, OK;
    case 0xc63701aa: return gi_uuid(object, p), OK;
    case 0xc6380101: /* a compute instance's UUID */
        EACH_INSTANCE(g) if (i->gi == object.gi && i->ci == object.ci) strcpy(mempcpy(p, i->uuid.bytes, 16), i->uuid.text);
        return OK;
    default: return OK;
    }
}

int serve(dev_t device, unsigned long request, void *p) {
    if (major(device) == UVM_MAJOR && request == 0x25 && U32(32)) gi_uuid(find(U32(28), U32(32)), p); /* registers one */
    if (major(device) != 195) return 0;
    switch (_IOC_NR(request)) {
    case 0x2a: { /* a control */
        struct object object = find(U32(0), U32(4));
        TRACE("control %#x size %u\n", U32(8), U32(24));
        U32(28) = U32(8) >> 16 && object.gpu ? gpu_control(object, U32(8), POINTER(16), U32(24))
                                             : system_control(U32(0), U32(8), POINTER(16), U32(24));
        return 0;
    }
    case 0x2b:
        U32(_IOC_SIZE(request) == 32 ? 28 : 40) = allocate(U32(0), U32(4), &U32(8), U32(12), POINTER(16));
        return 0;
    case 200: /* the cards, with their minors */
        memset(p, 0, _IOC_SIZE(request));
        EACH_GPU {
            if (g->excluded) continue;
            U8(0) = 1, U32(4) = g->domain, U8(8) = g->bus, U8(9) = g->slot, U16(12) = 0x10de, U16(14) = g->product;
            U32(16) = g->id, U32(56) = g->minor, p = AT(72);
        }
        return 0;
    case 210: return U32(4) = 1, 0; /* the version is accepted */
    default: return 0;
    }
}
