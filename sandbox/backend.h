/* A back end: one way to run init under a spec. All that is above it works with any of them. */
#pragma once

#include "sandbox/spec.h"

/* All that holds a running sandbox. It can be handed to another process. */
struct tether {
    int launcher; /* a pidfd */
    int control;  /* see launcher.h; once it is closed, the launcher cleans up and ends */
    int stream;
};

#define TETHER_NONE ((struct tether){-1, -1, -1})

struct backend {
    int (*start)(const struct spec *spec, struct tether *tether, struct error *error);
};

extern const struct backend BACKEND_NATIVE;

/* Closes what is still open, and may wait for the launcher's end. */
void tether_cut(struct tether *tether, bool wait);
