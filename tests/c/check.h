/* The assertions of the C tests. They write straight to a saved descriptor, since some tests close the standard ones. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <visdev.h>

static int report_to = 2;

#define CHECK(condition)                                                                                    \
    do {                                                                                                    \
        if (!(condition)) {                                                                                 \
            dprintf(report_to, "%s:%d: %s (last error: %s)\n", __FILE__, __LINE__, #condition, visdev_last_error()); \
            _exit(1);                                                                                       \
        }                                                                                                   \
    } while (0)
#define SAME(text, expected) CHECK((text) != NULL && strcmp(text, expected) == 0)
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(visdev_last_error(), words) != NULL)
