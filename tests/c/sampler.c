/* A preloaded profiler that samples on SIGALRM. Its timer outlives an exec, and its handler does not. */
#include <signal.h>
#include <stddef.h>
#include <sys/time.h>

static void sample(int number) { (void)number; }

__attribute__((constructor)) static void start(void) {
    signal(SIGALRM, sample);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
}
