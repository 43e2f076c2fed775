/* A program that has visdev linked into it, on a node whose list only CUDA can settle.
 *
 * It appends a word to the file `runs` each time that one of its constructors or its main runs. It prints the list's
 * source, certainty and addresses. With the argument `then-cuda` it also sets a mask, forks, and has the child start CUDA
 * and print its count. With -DAS_LIBRARY, main has another name, for a shared object.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "check.h"

static void log_run(const char *what) {
    FILE *runs = fopen("runs", "a");
    CHECK(runs && fputs(what, runs) >= 0 && fclose(runs) == 0);
}

__attribute__((constructor(101))) static void earliest(void) { log_run("earliest\n"); }
__attribute__((constructor)) static void ordinary(void) { log_run("ordinary\n"); }

static int count_with_cuda(void) {
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    int (*init)(unsigned), (*get_count)(int *), count = -1;
    CHECK(cuda && (*(void **)&init = dlsym(cuda, "cuInit")) && (*(void **)&get_count = dlsym(cuda, "cuDeviceGetCount")));
    CHECK(init(0) == 0 && get_count(&count) == 0);
    return count;
}

#ifdef AS_LIBRARY
#define main library_main
#endif

int main(int count, char **words) {
    visdev_options *options = visdev_options_new();
    visdev_list *gpus;
    int status;
    log_run("main\n");
    /* A set-uid program ignores the VISDEV_ variables. */
    CHECK(visdev_options_set(options, "root", getenv("VISDEV_ROOT")) == VISDEV_OK && visdev_options_set(options, "probe", "auto") == VISDEV_OK);
    if (count > 1 && strcmp(words[1], "as-nobody") == 0) CHECK(setuid(65534) == 0);
    if (count > 1 && strcmp(words[1], "deleted") == 0) CHECK(unlink(words[0]) == 0);
    CHECK(visdev_open(options, &gpus) == VISDEV_OK);
    printf("%s %d", visdev_source(gpus), visdev_certainty(gpus));
    for (int i = 0; visdev_certainty(gpus) == VISDEV_EXACT && i < visdev_count(gpus); i++) printf(" %s", visdev_pci(gpus, i));
    if (count > 1 && strcmp(words[1], "then-cuda") == 0) {
        CHECK(setenv("CUDA_VISIBLE_DEVICES", "1", 1) == 0);
        if (fork() == 0) _exit(count_with_cuda());
        CHECK(wait(&status) > 0);
        printf(" then %d", WEXITSTATUS(status));
    }
    puts("");
    visdev_close(gpus);
    visdev_options_free(options);
    return 0;
}
