/* Prints a digest of the host's arithmetic, which linking visdev must not change. */
#include <complex.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <visdev.h>

int main(void) {
    unsigned long long digest = 0, bits;
#ifdef WITH_VISDEV
    visdev_list *gpus;
    if (visdev_open(NULL, &gpus) != VISDEV_OK) return 1;
    visdev_close(gpus);
#endif
    for (int i = 1; i <= 100000; i++) {
        volatile double x = i * 0.37;
        const double results[] = {cbrt(x), fmod(x, 0.7), sqrt(x), fma(x, x, 0.1), creal((x + I) / (0.3 + x * I))};
        for (size_t k = 0; k < sizeof results / sizeof *results; k++) {
            memcpy(&bits, &results[k], sizeof bits);
            digest = digest * 31 + bits;
        }
    }
    volatile double zero = 0;
    errno = 0;
    zero = fmod(1, zero);
    printf("%llx errno=%d\n", digest, errno);
    return 0;
}
