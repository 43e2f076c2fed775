/* usage: ask_cuda [ORDINAL OTHER]
 * Prints the address of each of CUDA's ordinals, or whether one device can access the other as a peer. */
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL(name, types, ...) ((int(*) types)dlsym(cuda, #name))(__VA_ARGS__)

int main(int count, char **words) {
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    int devices = 0, can_access = -1;
    if (!cuda || CALL(cuInit, (unsigned), 0) || CALL(cuDeviceGetCount, (int *), &devices)) return 1;
    if (count == 3) {
        if (CALL(cuDeviceCanAccessPeer, (int *, int, int), &can_access, atoi(words[1]), atoi(words[2]))) return 1;
        return printf("%d\n", can_access) < 0;
    }
    for (int ordinal = 0; ordinal < devices; ordinal++) {
        char address[32] = "";
        if (CALL(cuDeviceGetPCIBusId, (char *, int, int), address, sizeof address, ordinal)) return 1;
        for (char *letter = address; *letter; letter++) putchar(tolower(*letter));
        putchar('\n');
    }
    return 0;
}
