/* A preloaded tool that opens a list as it starts, and logs that. It stops itself before a recursion can do harm. */
#include <stdio.h>
#include <visdev.h>

__attribute__((constructor)) static void start(void) {
    FILE *log = fopen("log", "a");
    visdev_options *options = visdev_options_new();
    visdev_list *gpus;
    fputs("start\n", log);
    fflush(log);
    visdev_options_set(options, "probe", "always");
    if (ftell(log) < 100 && visdev_open(options, &gpus) == VISDEV_OK) fprintf(log, "certainty %d\n", visdev_certainty(gpus));
    fclose(log);
}
