/* The interpreter's process, and the descriptors between it and init. */
#pragma once

#include "common/protocol.h"

#include <stdbool.h>
#include <sys/types.h>

struct child {
    bool plain; /* it is no worker: it gets only stdout, stderr and, as its stdin, the answers */
    bool warm;
    pid_t pid;             /* 0 between its death and the start of a restored worker */
    int fds[CHILD_FD_END]; /* init's ends; its pipes do not block */
    bool with_dumps;       /* as a worker is */
};

/* Returns 0 or a negative errno. A command that cannot run says why on its stderr and exits. */
int child_start(struct child *self, int shm, char **command);
