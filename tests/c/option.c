/* usage: option KEY VALUE. Exits with 2 if the option is refused, as the tool does. */
#include <visdev.h>

int main(int argc, char **argv) {
    visdev_options *options = visdev_options_new();
    return argc == 3 && visdev_options_set(options, argv[1], argv[2]) == VISDEV_OK ? 0 : 2;
}
