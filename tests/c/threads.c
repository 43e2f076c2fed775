/* Prints, on one line, the CPUs that each OpenMP thread may run on. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>

int main(void) {
    const char *gap = "";
#pragma omp parallel
#pragma omp critical
    {
        cpu_set_t cpus;
        sched_getaffinity(0, sizeof cpus, &cpus);
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            if (!CPU_ISSET(cpu, &cpus)) continue;
            printf("%s%d", gap, cpu);
            gap = " ";
        }
    }
    return puts("") < 0;
}
