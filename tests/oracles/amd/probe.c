/* Asks a ROCm runtime for its GPUs through dlopen, without ROCm headers, and prints one JSON line.
 * usage: probe rocr|hip */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { AGENT_DEVICE = 17, AGENT_BDFID = 0xA006, AGENT_NAME = 0xA009, AGENT_DOMAIN = 0xA00F };
enum { AGENT_UUID = 0xA011, DEVICE_GPU = 1, MAX_GPUS = 256 };

static void *lib;
static struct { char uuid[32], hex[33], pci[32], name[256]; } gpus[MAX_GPUS];
static int count, status;
static double load_ms, init_ms;

static double now_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

static void die(const char *why) {
    fprintf(stderr, "probe: %s\n", why);
    exit(2);
}

static void load(const char *const *names) {
    double start = now_ms();
    while (*names && !(lib = dlopen(*names++, RTLD_NOW))) {}
    if (!lib) die(dlerror());
    load_ms = now_ms() - start;
}

static void *symbol(const char *name) {
    void *f = dlsym(lib, name);
    if (!f) die(dlerror());
    return f;
}
#define CALL(name, params, ...) ((int(*) params)symbol(#name))(__VA_ARGS__)

static void agent_info(uint64_t agent, int what, void *to) {
    if (CALL(hsa_agent_get_info, (uint64_t, int, void *), agent, what, to)) die("hsa_agent_get_info failed");
}

static int visit(uint64_t agent, void *unused) {
    (void)unused;
    uint32_t type, bdf, domain;
    agent_info(agent, AGENT_DEVICE, &type);
    if (type != DEVICE_GPU || count == MAX_GPUS) return 0;
    agent_info(agent, AGENT_UUID, gpus[count].uuid);
    agent_info(agent, AGENT_NAME, gpus[count].name);
    agent_info(agent, AGENT_BDFID, &bdf);
    agent_info(agent, AGENT_DOMAIN, &domain);
    sprintf(gpus[count++].pci, "%04x:%02x:%02x.%x", domain, bdf >> 8 & 255, bdf >> 3 & 31, bdf & 7);
    return 0;
}

static void list_rocr(void) {
    load((const char *[]){"libhsa-runtime64.so.1", NULL});
    double start = now_ms();
    status = CALL(hsa_init, (void));
    init_ms = now_ms() - start;
    if (!status) status = CALL(hsa_iterate_agents, (int (*)(uint64_t, void *), void *), visit, NULL);
}

static void list_hip(void) {
    load((const char *[]){"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", NULL});
    double start = now_ms();
    status = CALL(hipInit, (unsigned), 0);
    init_ms = now_ms() - start;
    CALL(hipGetDeviceCount, (int *), &count);
    for (int i = 0; i < count && i < MAX_GPUS; i++) {
        unsigned char bytes[16];
        if (CALL(hipDeviceGetUuid, (void *, int), bytes, i)) die("hipDeviceGetUuid failed");
        if (CALL(hipDeviceGetPCIBusId, (char *, int, int), gpus[i].pci, 32, i)) die("hipDeviceGetPCIBusId failed");
        if (CALL(hipDeviceGetName, (char *, int, int), gpus[i].name, 256, i)) die("hipDeviceGetName failed");
        for (int b = 0; b < 16; b++) {
            sprintf(gpus[i].hex + 2 * b, "%02x", bytes[b]);
            gpus[i].uuid[b] = bytes[b]; /* ASCII, NUL-padded */
        }
    }
}

int main(int argc, char **argv) {
    int hip = argc == 2 && !strcmp(argv[1], "hip");
    if (!hip && (argc != 2 || strcmp(argv[1], "rocr"))) die("usage: probe rocr|hip");
    hip ? list_hip() : list_rocr();
    printf("{\"runtime\":\"%s\",\"status\":%d,\"load_ms\":%.1f,\"init_ms\":%.1f,\"gpus\":[",
           argv[1], status, load_ms, init_ms);
    for (int i = 0; i < count && i < MAX_GPUS; i++) {
        printf("%s{\"ordinal\":%d,\"uuid\":\"%s\",", i ? "," : "", i, gpus[i].uuid);
        if (hip) printf("\"uuid_bytes\":\"%s\",", gpus[i].hex);
        printf("\"pci\":\"%s\",\"name\":\"%s\"}", gpus[i].pci, gpus[i].name);
    }
    puts("]}");
    fflush(stdout);
    _exit(0); /* skip the runtime's teardown */
}
