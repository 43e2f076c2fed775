/* Stands in for libcuda and libnvidia-ml. It knows no masks: it shows what it is told to.
 *
 * STANDIN_GPUS="BYTE@PCI[/GI] ..."  the devices in order; BYTE, in hex, fills the UUID; with GI, a MIG instance
 * STANDIN_INIT=STATUS|crash|hang|noise|slow
 * STANDIN_VERSION=N                 what cuDriverGetVersion gives; 12080, which is R570, by default
 * STANDIN_PROCESSES=STATUS          what NVML returns when asked for the card's processes
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct gpu {
    unsigned byte;
    char pci[32];
    int instance;
} gpus[16];
static int count, has_started;

static void read_gpus(void) {
    const char *text = getenv("STANDIN_GPUS");
    int used;
    for (count = 0; text && sscanf(text, " %x@%31[^ /]%n", &gpus[count].byte, gpus[count].pci, &used) == 2; count++) {
        char *rest = (char *)text + used;
        gpus[count].instance = *rest == '/' ? (int)strtol(rest + 1, &rest, 10) : -1;
        text = rest;
    }
}

int cuInit(unsigned flags) {
    const char *how = getenv("STANDIN_INIT");
    (void)flags;
    has_started = 1;
    read_gpus();
    if (!how) return count ? 0 : 100;
    if (strcmp(how, "crash") == 0) raise(SIGSEGV);
    if (strcmp(how, "slow") == 0) return usleep(50000) == 0 ? 0 : 999;
    while (strcmp(how, "hang") == 0) pause();
    for (int i = 0; strcmp(how, "noise") == 0 && i < 100000; i++) puts("device\tpci=0000:ff:00.0\nlisted");
    return atoi(how);
}

int cuDriverGetVersion(int *out) { return *out = getenv("STANDIN_VERSION") ? atoi(getenv("STANDIN_VERSION")) : 12080, 0; }
int cuDeviceGetCount(int *out) { return *out = count, has_started ? 0 : 3; }
int cuDeviceGet(int *out, int ordinal) { return *out = ordinal, 0; }
int cuDeviceGetUuid_v2(char *out, int device) { return memset(out, (int)gpus[device].byte, 16), 0; }
int cuDeviceGetName(char *out, int size, int device) { return snprintf(out, (size_t)size, "Stand-in \033%d", device), 0; }
int cuDeviceGetPCIBusId(char *out, int size, int device) { return snprintf(out, (size_t)size, "%s", gpus[device].pci), 0; }

/* NVML sees one card in MIG mode, whose slots are the devices. With STANDIN_PROCESSES, the card has the
 * address of the first device, and is in MIG mode only if that device is a MIG instance. */
int nvmlInit_v2(void) { return read_gpus(), 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *out) { return *out = 1, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct gpu **out) { return *out = gpus + index, 0; }
int nvmlDeviceGetMaxMigDeviceCount(struct gpu *card, unsigned *out) { return *out = card ? (unsigned)count : 0, 0; }
int nvmlDeviceGetGpuInstanceId(struct gpu *gpu, unsigned *out) { return *out = (unsigned)gpu->instance, 0; }
int nvmlDeviceGetComputeInstanceId(struct gpu *gpu, unsigned *out) { return *out = 0, gpu == NULL; }

int nvmlDeviceGetMigMode(struct gpu *card, unsigned *now, unsigned *next) {
    *now = *next = !getenv("STANDIN_PROCESSES") || card->instance >= 0;
    return 0;
}

/* Words 4 to 6 of nvmlPciInfo_t are the domain, the bus and the device. */
int nvmlDeviceGetPciInfo_v3(struct gpu *card, unsigned *out) {
    return getenv("STANDIN_PROCESSES") && sscanf(card->pci, "%x:%x:%x", out + 4, out + 5, out + 6) == 3 ? 0 : 3;
}

int nvmlDeviceGetComputeRunningProcesses_v2(struct gpu *card, unsigned *size, void *out) {
    (void)card, (void)out;
    *size = 0;
    return getenv("STANDIN_PROCESSES") ? atoi(getenv("STANDIN_PROCESSES")) : 3;
}

int nvmlDeviceGetMigDeviceHandleByIndex(struct gpu *card, unsigned slot, struct gpu **out) {
    *out = card + slot;
    return card[slot].instance < 0 ? 6 : 0;
}

int nvmlDeviceGetUUID(struct gpu *gpu, char *out, unsigned size) {
    unsigned pair = gpu->byte * 0x101;
    snprintf(out, size, "MIG-%04x%04x-%04x-%04x-%04x-%04x%04x%04x", pair, pair, pair, pair, pair, pair, pair, pair);
    return 0;
}
