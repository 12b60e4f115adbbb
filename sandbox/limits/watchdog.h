/*
 * Keeps limits by looking and acting: it kills at the memory limit, and pauses processes that run
 * ahead of their rate. It stands in for cgroups, and always keeps the rate of writes, since a
 * cgroup slows those only once they leave the page cache. It also keeps the memory limit where the
 * interpreter has copies, which a cgroup cannot tell from the rest, and kills those when they
 * pass that limit too, or the host runs short.
 */
#pragma once

#include "sandbox/limits/proc_stats.h"
#include "sandbox/policy/spec.h"

/* What has been used beyond a rate. */
struct account {
    uint64_t total;
    double debt; /* in seconds */
};

struct watchdog {
    /* The caller's. */
    const struct spec *spec;
    unsigned duties; /* a mask of limits */
    struct proc proc;
    int shm; /* -1 if that is on disk */
    struct ordered_forks forks;
    /* Both write these. */
    unsigned hits; /* the caller clears it */
    uint64_t peak; /* it only grows */
    /* Of the forks' summed memory, as last measured. The caller clears it when they change. */
    uint64_t counted_twice;
    /* The watchdog's own. */
    usec_t looked, searched;
    uint64_t in_memfds;
    uint64_t in_forks; /* that sum */
    struct account cpu, io;
    uint32_t *paused;
    size_t paused_count;
};

/* A poller's check. */
usec_t watchdog_look(void *watchdog);
/* What is in /dev/shm and in memfds. */
uint64_t watchdog_measure_shared(struct watchdog *self);
void watchdog_free(struct watchdog *self);
