/* Hosts that do what MPI programs do. usage: guest SCENARIO COUNT, where COUNT is the number of GPUs to expect. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "check.h"

static int expected, stop;
static visdev_list *shared;

/* glibc lets a program replace its allocator, and offers the real one under these names. */
extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
static __thread long allocations;
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocations++, __libc_realloc(old, size); }

static void read_everything(const visdev_list *list) {
    CHECK(visdev_count(list) == expected && visdev_certainty(list) >= 0 && visdev_runtime(list) && visdev_source(list));
    for (int i = 0; i < expected; i++) {
        CHECK(*visdev_key(list, i) && *visdev_pci(list, i) && *visdev_uuid(list, i) && visdev_uuid_bytes(list, i));
        CHECK(visdev_name(list, i) && visdev_cpus(list, i) && visdev_vendor(list, i) && visdev_index(list, i) >= 0);
        CHECK(visdev_numa(list, i) >= VISDEV_NONE && visdev_part(list, i) >= VISDEV_NONE && visdev_nic(list, i));
        for (int nic = 0; nic < visdev_nic_count(list); nic++)
            CHECK(*visdev_distance(list, i, nic) && *visdev_nic_name(list, nic) && visdev_is_nearest(list, i, nic) >= 0);
    }
    for (int i = 0; visdev_list_note(list, i); i++) CHECK(*visdev_note_message(visdev_list_note(list, i)));
}

static void open_and_read(void) {
    visdev_list *list;
    CHECK(visdev_open(NULL, &list) == VISDEV_OK);
    read_everything(list);
    visdev_close(list);
}

static void *worker(void *number) {
    char own[32];
    snprintf(own, sizeof own, "no ordinal %d:", 1000 + (int)(size_t)number);
    do {
        FAILS(visdev_pci(shared, 1000 + (int)(size_t)number), NULL, own);
        read_everything(shared);
        open_and_read();
        CHECK(strstr(visdev_last_error(), own));
    } while (!__atomic_load_n(&stop, __ATOMIC_RELAXED));
    return NULL;
}

static void expect_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* With `forks`, the main thread forks while the others are inside the library. */
static void threads(size_t count, int forks) {
    pthread_t all[64];
    CHECK(visdev_open(NULL, &shared) == VISDEV_OK);
    for (size_t i = 0; i < count; i++) CHECK(pthread_create(&all[i], NULL, worker, (void *)i) == 0);
    for (int i = 0; i < forks; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(30);
            read_everything(shared);
            open_and_read();
            _exit(0);
        }
        expect_success(child);
    }
    __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
    for (size_t i = 0; i < count; i++) pthread_join(all[i], NULL);
    visdev_close(shared);
}

static int descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void leaks(int opens) {
    int before = descriptors();
    for (int i = 0; i < opens; i++) open_and_read();
    CHECK(descriptors() == before);
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}

/* In strict mode the kernel kills a process for any call but read, write and exit. */
static void getters(void) {
    pid_t child = fork();
    if (child != 0) {
        expect_success(child);
        return;
    }
    CHECK(visdev_open(NULL, &shared) == VISDEV_OK && visdev_nic_count(shared) >= 0 && allocations > 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0)
        dprintf(1, "skipped: no strict seccomp here, so only allocations are counted\n");
    allocations = 0;
    read_everything(shared);
    syscall(SYS_exit, allocations != 0);
}

static void forbid(void) { CHECK(!"an atfork handler ran"); }

int main(int argc, char **argv) {
    CHECK(argc == 3);
    const char *scenario = argv[1];
    expected = atoi(argv[2]);
    report_to = fcntl(2, F_DUPFD_CLOEXEC, 100);
    alarm(300);
    if (strcmp(scenario, "threads") == 0) threads(64, 0);
    else if (strcmp(scenario, "forks") == 0) threads(4, 100);
    else if (strcmp(scenario, "many-opens") == 0) leaks(10000);
    else if (strcmp(scenario, "few-opens") == 0) leaks(20);
    else if (strcmp(scenario, "getters") == 0) getters();
    else if (strcmp(scenario, "atfork") == 0) pthread_atfork(forbid, forbid, forbid), leaks(1);
    else if (strcmp(scenario, "ignored-sigchld") == 0) signal(SIGCHLD, SIG_IGN), leaks(3);
    else if (strcmp(scenario, "closed-descriptors") == 0) close(0), close(1), close(2), leaks(3);
    else CHECK(!"a known scenario");
    return 0;
}
