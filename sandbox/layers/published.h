/*
 * What Redoubt has put into a project's real folder, by any session. It is kept in 256 change
 * indexes, by a hash of the path, so that one file costs the same however many there are.
 */
#pragma once

#include "sandbox/layers/change_index.h"

#define PUBLISHED_SHARDS 256

enum origin { ORIGIN_USER, ORIGIN_PUBLISHED, ORIGIN_APPLIED };

struct published {
    /* The caller's. The rest starts as zeroes. */
    const char *state; /* the project's */
    int real;
    /* Its own. It is locked from its first use until it is closed. */
    bool is_open, has_failed;
    int lock;
    struct error failure;
    struct shard {
        struct change_index sorted, added;
        bool is_loaded;
    } shards[PUBLISHED_SHARDS];
};

/* Where the real version with that stamp is from. That of a folder is FILE_VERSION_CONSTANT. */
enum origin published_find(struct published *self, const char *path, uint64_t stamp);
/* It counts once this has been closed. */
void published_add(struct published *self, const char *path, uint64_t stamp, enum origin origin);
/* Adds what another state has, for the folder `prefix` of this one's project. */
void published_import(struct published *self, const char *state, const char *prefix);
int published_close(struct published *self, struct error *error);
