/* usage: loaded [LIBRARY]
 * A program of two translation units that is built from visdev's headers alone. The second unit is this file again,
 * compiled with SECOND_UNIT. */
#include <visdev_dlopen.h>

int count_gpus(void);

#ifdef SECOND_UNIT
int count_gpus(void) {
    visdev_list *gpus = (visdev_list *)&gpus;
    const int status = visdev_open(NULL, &gpus), count = visdev_count(gpus);
    if (status != VISDEV_OK && gpus) return 99;
    visdev_close(gpus);
    return count;
}
#else
int main(int count, char **words) {
    printf("before: %d, %s\n", count_gpus(), visdev_last_error());
    const int status = visdev_load(count > 1 ? words[1] : NULL);
    if (status != VISDEV_OK) printf("%d: %s\n", status, visdev_last_error());
    printf("after: %d\n", count_gpus());
    return 0;
}
#endif
