/* Starts a runtime, changes the environment, and then opens a list, as a program does after a GPU-aware MPI_Init.
 *
 * usage: late_mask LIBRARY INIT [NAME=VALUE | NAME]... [-- PROGRAM [ARG]...]
 * A NAME alone is unset. Prints the list's source, certainty, warnings and keys. With a PROGRAM, it instead narrows the
 * list to its last device, and runs PROGRAM under that change.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

#include "check.h"

static void run_on_last_device(const visdev_list *list, char **program) {
    const int last = visdev_count(list) - 1;
    visdev_change *change;
    CHECK(visdev_narrow(list, &last, 1, &change) == VISDEV_OK);
    for (int i = 0; i < visdev_change_count(change); i++) {
        const char *name = visdev_change_name(change, i), *value = visdev_change_value(change, i);
        CHECK((*value ? setenv(name, value, 1) : unsetenv(name)) == 0);
    }
    CHECK(execvp(program[0], program) == 0);
}

int main(int count, char **words) {
    int (*init)(unsigned), at = 3;
    visdev_list *list;
    CHECK(count >= 3);
    void *library = dlopen(words[1], RTLD_NOW);
    CHECK(library && (*(void **)&init = dlsym(library, words[2])));
    /* Some tests have this call fail. */
    init(0);
    for (; at < count && strcmp(words[at], "--") != 0; at++) CHECK((strchr(words[at], '=') ? putenv(words[at]) : unsetenv(words[at])) == 0);

    CHECK(visdev_open(NULL, &list) == VISDEV_OK);
    if (at < count) run_on_last_device(list, words + at + 1);
    printf("%s %d", visdev_source(list), visdev_certainty(list));
    for (int i = 0; visdev_list_note(list, i); i++)
        if (visdev_note_severity(visdev_list_note(list, i)) != VISDEV_SEVERITY_INFO) printf(" %s", visdev_note_code(visdev_list_note(list, i)));
    for (int i = 0; i < visdev_count(list); i++) printf(" %s", visdev_key(list, i));
    puts("");
    return 0;
}
