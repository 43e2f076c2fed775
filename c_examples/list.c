/* Prints the GPUs that this process will see, and any warnings about masks such as CUDA_VISIBLE_DEVICES.
 *
 *     cc list.c $(pkg-config --cflags --libs visdev) -o list
 */
#include <stdio.h>

#include <visdev.h>

int main(void) {
    visdev_list *gpus;
    if (visdev_open(NULL, &gpus) != VISDEV_OK) {
        fprintf(stderr, "visdev: %s\n", visdev_last_error());
        return 2;
    }

    const visdev_note *note;
    for (int i = 0; (note = visdev_list_note(gpus, i)) != NULL; i++) {
        if (visdev_note_severity(note) != VISDEV_SEVERITY_INFO)
            fprintf(stderr, "%s: %s\n", visdev_note_code(note), visdev_note_message(note));
    }

    /* A list whose certainty is VISDEV_UNKNOWN is only a guess, so do not print it. */
    int known = visdev_certainty(gpus) != VISDEV_UNKNOWN;
    for (int i = 0; known && i < visdev_count(gpus); i++)
        printf("%d index=%d %s %s %s\n", i, visdev_index(gpus, i), visdev_key(gpus, i), visdev_uuid(gpus, i),
               visdev_name(gpus, i));
    if (known && visdev_count(gpus) == 0) puts("no GPU is visible");

    visdev_close(gpus);
    return known ? 0 : 1;
}
