/* Descriptors that can only be made within a sandbox, and by which the launcher looks after it. */
#pragma once

#include "sandbox/mounts/submounts.h"

enum handle {
    HANDLE_PROC,
    HANDLE_SHM,
    HANDLE_DNS,
    HANDLE_PROXY,     /* a listener; only with hosts to reach or ports to publish */
    HANDLE_CONNECTS,  /* see connects.h; only with hosts to reach, and where that is possible */
    HANDLE_OVERLAY,   /* the project; only if it is an overlay, like the rest */
    HANDLE_REFRESHER, /* its fspick context, and then that of each of the mount plan's `overlays` */
    HANDLE_COUNT = HANDLE_REFRESHER + 1 + SUBMOUNTS_MAX_OVERLAYS,
};

/* In the sandbox, before any code runs there. */
int handles_send(int socket, const struct spec *spec, const struct mount_plan *plan,
                 struct error *error);
/* Those that there are not stay as they were. If the sandbox sent a text, that is the error. */
int handles_receive(int socket, const struct spec *spec, const struct mount_plan *plan,
                    int handles[HANDLE_COUNT], struct error *error);
