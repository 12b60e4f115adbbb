/* The checkpoints that snapshots have, the one that was used longest ago first. */
#pragma once

#include "kernel/history/history.h"

#define SNAPSHOT_FORKS_MAX 32

struct fork {
    uint32_t pid;
    uint32_t since;   /* the first execution that it does not hold */
    uint32_t sources; /* the first whose source it does not have */
    uint64_t size;    /* what it comes to hold alone, at worst */
    uint64_t traffic; /* the comm messages until then */
};

struct snapshot_fork {
    struct fork fork;
    uint32_t note;                     /* as its snapshot has it */
    struct indexes waiting, half_made; /* the keys that are so in it */
};

/* All zeroes is an empty one. */
struct snapshot_forks {
    struct snapshot_fork items[SNAPSHOT_FORKS_MAX];
    size_t count;
};

/* For one of the present state. There has to be room. */
void snapshot_forks_add(struct snapshot_forks *self, const struct history *history, uint32_t note,
                        struct fork fork);
void snapshot_forks_remove(struct snapshot_forks *self, size_t index);
/* These two return the count if there is none. */
size_t snapshot_forks_find_note(const struct snapshot_forks *self, uint32_t note);
size_t snapshot_forks_find_pid(const struct snapshot_forks *self, uint32_t pid);
/* After a rollback: makes the keys as that one has them, and it the last in the list. */
struct fork snapshot_forks_use(struct snapshot_forks *self, size_t index, struct history *history);
