/* Times a first visdev_open() and the reading of every device, in a fresh process.
 * usage: open LIBRARY ROOT [load|cuda]
 * Prints microseconds. With `load`, the time to load the library counts too. With `cuda`, CUDA is started beforehand. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "visdev.h"

#define FIND(name) __typeof__(&name) name##_ = (__typeof__(&name))dlsym(library, #name)

static double now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static int fail(const char *why) {
    fprintf(stderr, "open: %s\n", why);
    return 1;
}

int main(int argc, char **argv) {
    if (argc < 3) return fail("usage: open LIBRARY ROOT [load|cuda]");
    const char *mode = argc > 3 ? argv[3] : "";
    setenv("VISDEV_ROOT", argv[2], 1);
    if (strcmp(mode, "cuda") == 0) {
        void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
        if (!cuda || ((int (*)(unsigned))dlsym(cuda, "cuInit"))(0) != 0) return fail("CUDA did not start");
    }
    now_us(); /* the clock's own first call is not part of the work */

    double start = now_us();
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) return fail(dlerror());
    FIND(visdev_open);
    FIND(visdev_count);
    FIND(visdev_uuid);
    FIND(visdev_pci);
    FIND(visdev_name);
    FIND(visdev_cpus);
    FIND(visdev_numa);
    if (strcmp(mode, "load") != 0) start = now_us();

    visdev_list *gpus;
    if (visdev_open_(NULL, &gpus) != VISDEV_OK) return fail("visdev_open failed");
    size_t read = 0;
    for (int i = 0; i < visdev_count_(gpus); i++) {
        read += strlen(visdev_uuid_(gpus, i)) + strlen(visdev_pci_(gpus, i)) + strlen(visdev_name_(gpus, i));
        read += strlen(visdev_cpus_(gpus, i)) + (visdev_numa_(gpus, i) >= 0);
    }
    double taken = now_us() - start;

    FIND(visdev_certainty);
    if (visdev_certainty_(gpus) == VISDEV_UNKNOWN) return fail("the list is not known");
    if (read == 0) return fail("no GPU was listed");
    printf("%.1f\n", taken);
    return 0;
}
