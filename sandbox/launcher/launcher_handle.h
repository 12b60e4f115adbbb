/* All that holds a running sandbox. It can be handed to another process. */
#pragma once

#include "sandbox/policy/spec.h"

struct launcher_handle {
    int launcher; /* a pidfd */
    int control;  /* see launcher.h; once it is closed, the launcher cleans up and ends */
    int stream;
};

#define LAUNCHER_HANDLE_NONE ((struct launcher_handle){-1, -1, -1})

int launcher_handle_start(const struct spec *spec, struct launcher_handle *handle,
                          struct error *error);
/* Closes what is still open, and may wait for the launcher's end. */
void launcher_handle_cut(struct launcher_handle *self, bool wait);
