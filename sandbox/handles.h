/* Descriptors that can only be made within a sandbox, and by which the launcher looks after it. */
#pragma once

#include "sandbox/spec.h"

enum handle {
    HANDLE_PROC,
    HANDLE_SHM,
    HANDLE_DNS,
    HANDLE_PROXY,     /* a listener; only with hosts to reach */
    HANDLE_OVERLAY,   /* the working folder; only if it is an overlay, like the next */
    HANDLE_REFRESHER, /* its fspick context */
    HANDLE_COUNT,
};

/* In the sandbox, before any code runs there. */
int handles_send(int socket, const struct spec *spec, struct error *error);
/* Those that there are not stay as they were. If the sandbox sent a text, that is the error. */
int handles_receive(int socket, const struct spec *spec, int handles[HANDLE_COUNT],
                    struct error *error);
