/* Jupyter's connection file. */
#pragma once

#include "common/error.h"

enum channel {
    CHANNEL_SHELL,
    CHANNEL_CONTROL,
    CHANNEL_STDIN,
    CHANNEL_IOPUB,
    CHANNEL_HEARTBEAT,
    CHANNEL_COUNT,
};

extern const char *const CHANNEL_NAMES[CHANNEL_COUNT];

struct connection {
    char *endpoints[CHANNEL_COUNT];
    unsigned ports[CHANNEL_COUNT];
    char *key; /* empty: messages are not signed */
    char *digest;
    char *curve_secret; /* Z85, or NULL for no encryption */
};

int connection_read(struct connection *self, const char *path, struct error *error);
void connection_free(struct connection *self);
