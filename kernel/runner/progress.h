/* A progress bar on standard error, if that is a terminal. */
#pragma once

#include "common/os/loop.h"

struct progress {
    struct loop *loop; /* NULL if there is no terminal */
    struct timer tick;
    usec_t began;
    size_t done, total;
};

void progress_init(struct progress *self, struct loop *loop);
/* It stays, with its clock running, until it is hidden. */
void progress_show(struct progress *self, size_t done, size_t total);
/* Before anything else is printed, and at the end. */
void progress_hide(struct progress *self);
