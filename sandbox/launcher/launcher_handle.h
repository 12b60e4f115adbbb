/* All that holds a running sandbox. It can be handed to another process. */
#pragma once

#include "sandbox/policy/spec.h"

struct tether {
    int launcher; /* a pidfd */
    int control;  /* see launcher.h; once it is closed, the launcher cleans up and ends */
    int stream;
};

#define TETHER_NONE ((struct tether){-1, -1, -1})

int tether_start(const struct spec *spec, struct tether *tether, struct error *error);
/* Closes what is still open, and may wait for the launcher's end. */
void tether_cut(struct tether *tether, bool wait);
