/* Preloaded, lets a small machine play a node of many CPUs and NUMA nodes.
 *
 * BOUND=N  the process seems to be bound to that CPU
 * A binding of the CPUs or the memory succeeds. With BOUND it is printed as a line: "cpus" or "memory", and then the
 * numbers.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int print(const char *what, const unsigned char *mask, size_t bytes) {
    if (!getenv("BOUND")) return 0;
    dprintf(1, "%s", what);
    for (size_t bit = 0; bit < 8 * bytes; bit++)
        if (mask[bit / 8] >> bit % 8 & 1) dprintf(1, " %zu", bit);
    dprintf(1, "\n");
    return 0;
}

int sched_getaffinity(pid_t process, size_t size, cpu_set_t *mask) {
    CPU_ZERO_S(size, mask);
    if (!getenv("BOUND")) return syscall(SYS_sched_getaffinity, process, size, mask) < 0 ? -1 : 0;
    CPU_SET_S((size_t)atoi(getenv("BOUND")), size, mask);
    return 0;
}

int sched_setaffinity(pid_t process, size_t size, const cpu_set_t *mask) {
    (void)process;
    return print("cpus", (const unsigned char *)mask, size);
}

long syscall(long number, ...) {
    long word[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++) word[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_set_mempolicy) return print("memory", (const unsigned char *)word[1], (size_t)word[2] / 8);
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}
