/* What a sandbox's processes use, read from /proc. */
#pragma once

#include "common/frame.h"
#include "common/units.h"

#include <stdbool.h>
#include <sys/types.h>

/* A sandbox's own, or the host's with the process that all of the sandbox's descend from. */
struct proc {
    int folder;
    pid_t ancestor; /* or 0 */
};

struct resident {
    uint32_t pid; /* within the sandbox */
    bool stopped;
    bool has_name_of_copy; /* which any process can take; see init.h */
    bool is_copy;          /* and the kernel has ordered it */
    size_t rank;           /* 1 + its last place among those */
    uint64_t memory, anonymous;
};

struct proc_stats {
    struct resident *residents;
    size_t count;
    uint64_t threads;
    uint64_t memory;        /* not files or copies; what forks share counts for each of them */
    uint64_t in_forks;      /* the same for those */
    uint64_t kept_by_forks; /* once refined: all that they may come to hold alone */
    uint64_t peak; /* the greater of that and of the most that one of them has had in all */
    /* With those of the children that they have waited for. */
    usec_t cpu;
    uint64_t read, written;
    uint64_t cancelled; /* what they have deleted before it had reached the disk */
};

#define AUTO_PROC_STATS CLEANUP(proc_stats_free) struct proc_stats

/* The forks that the kernel has ordered, by their pids in the worker's namespace, the least useful
 * first. */
struct ordered_forks {
    uint32_t pids[FRAME_MAX_FORKS];
};

/* Without `forks`, no process counts as one. */
void proc_stats_take(struct proc_stats *self, struct proc proc, const struct ordered_forks *forks);
/*
 * Counts shared memory once, with `in_shm` bytes in /dev/shm. It reads every page table. Returns
 * whether `memory` may still hold pages that only copies have, since several of those share them.
 */
bool proc_stats_refine(struct proc_stats *self, struct proc proc, uint64_t in_shm);
/* Of the files that are open but have no name: the size of those on disk, and of memfds. */
void proc_stats_measure_unnamed(struct proc proc, uint64_t *on_disk, uint64_t *in_memory);
void proc_stats_signal(struct proc proc, uint32_t pid, int number);
void proc_stats_free(struct proc_stats *self);
