/* A running sandbox's overlay, as its launcher reaches it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct overlay {
    int root; /* -1 while there is none, and for a broker's, which remembers no lookup */
    const int *refreshers; /* the fspick contexts of it, and of those beneath it */
    size_t count;
    bool lacks_top; /* it does not have the real folder for a layer; see mounts/submounts.h */
};

/* An overlay remembers each lookup, failed ones too. This drops those that are not in use. */
void overlay_forget_lookups(const struct overlay *self);
/* Has the overlay copy a folder up, which it then knows to be in the layer. */
int overlay_copy_up(const struct overlay *self, const char *folder);
