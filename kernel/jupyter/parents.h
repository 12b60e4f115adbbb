/* The headers of recent requests by id, because output may come long after its request. */
#pragma once

#include "common/buffer.h"

#define PARENTS_KEPT 8192

/* All zeroes is an empty one. */
struct parents {
    uint32_t newest;
    struct parent {
        uint32_t id;
        char *header;
    } ring[PARENTS_KEPT];
};

/* Returns the id, which is fit for a job: neither 0 nor one of the two highest. */
uint32_t parents_add(struct parents *self, struct slice header);
/* Returns false for an id that was never given out or has been forgotten. */
bool parents_find(const struct parents *self, uint32_t id, struct slice *header);
void parents_free(struct parents *self);
