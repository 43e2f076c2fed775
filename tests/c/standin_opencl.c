/* Stands in for the OpenCL loader: one platform, with a GPU for each way of telling an identity, and a CPU. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { KHRONOS = 1, NVIDIA, AMD, NAMELESS, CPU, INVALID_VALUE = -30 };

int clGetPlatformIDs(unsigned room, void **out, unsigned *count) {
    if (room) out[0] = (void *)1;
    return *count = 1, 0;
}

int clGetDeviceIDs(void *platform, uint64_t type, unsigned room, void **out, unsigned *count) {
    (void)platform;
    for (uintptr_t i = 0; i < room; i++) out[i] = (void *)(i + 1);
    return *count = type == 4 ? NAMELESS : CPU, 0;
}

static int give(void *out, size_t size, const void *value, size_t length) {
    return size < length ? INVALID_VALUE : (memcpy(out, value, length), 0);
}

int clGetDeviceInfo(void *handle, unsigned query, size_t size, void *out, size_t *needed) {
    static const uint32_t vendors[] = {0, 0x10de, 0x10de, 0x1002, 0x13b5}, address[] = {0, 0x11, 0, 0};
    static const uint32_t bus = 0x10, slot = 0;
    static const unsigned char topology[24] = {1, [21] = 0x83, [22] = 2, [23] = 0};
    unsigned char uuid[16];
    uintptr_t device = (uintptr_t)handle;
    (void)needed;
    memset(uuid, 0xa1, sizeof uuid);
    if (query == 0x1001) return give(out, size, &vendors[device], 4);
    if (query == 0x102B) return give(out, size, "Stand-in", 9);
    if (device == KHRONOS && query == 0x106A) return give(out, size, uuid, 16);
    if (device == KHRONOS && query == 0x410F) return give(out, size, address, 16);
    if (device == NVIDIA && query == 0x4008) return give(out, size, &bus, 4);
    if (device == NVIDIA && query == 0x4009) return give(out, size, &slot, 4);
    if (device == AMD && query == 0x4037) return give(out, size, topology, 24);
    return INVALID_VALUE;
}
