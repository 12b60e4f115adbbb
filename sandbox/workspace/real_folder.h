/* The changes that Redoubt makes to the real folder unasked. Failures return -1 with errno set. */
#pragma once

#include "sandbox/layers/held.h"
#include "sandbox/layers/published.h"

struct real_folder {
    struct held *held; /* it has the real folder, and the versions to record these changes in */
    struct published published;
};

/* Whether there is nothing, or only what Redoubt has published and nobody has changed since. */
bool real_folder_is_ours(struct real_folder *self, const char *path);
/* Removes what is there, as far as it is ours. */
int real_folder_remove(struct real_folder *self, const char *path);
/* Publishes the file that `from` has at the change's path, or only adds its new end. */
int real_folder_put(struct real_folder *self, int from, const struct change *change,
                    const struct source *source, mode_t mode, bool is_append);
