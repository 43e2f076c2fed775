/* usage: links ROOT
 * Reads the properties of every link of every KFD node, and does nothing with them. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char path[4096], text[1024];
    int link = 1;
    for (int node = 0; argc == 2 && link > 0; node++) {
        for (link = 0;; link++) {
            snprintf(path, sizeof path, "%s/sys/devices/virtual/kfd/kfd/topology/nodes/%d/io_links/%d/properties", argv[1],
                     node, link);
            int file = open(path, O_RDONLY);
            if (file < 0) break;
            if (read(file, text, sizeof text) <= 0) return 1;
            close(file);
        }
    }
    return argc != 2;
}
