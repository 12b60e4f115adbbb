#include "kernel/transport/libraries.h"

#include "common/error.h"

#include <dlfcn.h>
#include <stdlib.h>

#define EXIT_NOT_LOADED 127

void *libraries_find(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_NOW);
    void *found = handle ? dlsym(handle, name) : NULL;
    if (!found) {
        log_line("%s\nOn Debian, install libzmq5 and libssl3.", dlerror());
        exit(EXIT_NOT_LOADED);
    }
    return found;
}
