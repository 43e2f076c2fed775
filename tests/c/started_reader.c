// usage: started_reader VARIABLE LIBRARY INIT
// Prints who has read VARIABLE: at first, twice once LIBRARY is loaded, and after its function INIT.
#include <dlfcn.h>
#include <stdio.h>
#include <visdev.h>

int main(int count, char **words) {
    if (count != 4) return 2;
    printf("[%s]", visdev_started_reader(words[1]));
    void *library = dlopen(words[2], RTLD_NOW);
    int (*init)(unsigned);
    if (!library || !(*(void **)&init = dlsym(library, words[3]))) return fputs(dlerror(), stderr), 1;
    // Asking must not start it.
    for (int turn = 0; turn < 2; turn++) printf("[%s]", visdev_started_reader(words[1]));
    if (init(0) != 0) return 1;
    printf("[%s]", visdev_started_reader(words[1]));
    return 0;
}
