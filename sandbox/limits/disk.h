/*
 * The disk limit. Quotas need privileges, so it is measured: whenever the sandbox has written, or
 * the disk's free space has moved, enough to matter, all that the session has written is added up.
 *
 * Over the limit, init lowers each process's file size limit to 0. Writes then fail while deleting
 * still works, and the session lives. Code can undo that, so further growth ends the sandbox.
 */
#pragma once

#include "sandbox/limits/proc_stats.h"
#include "sandbox/policy/spec.h"

struct disk {
    /* The caller's. */
    const struct spec *spec;
    struct proc proc;
    int init;
    /* The caller clears these masks of limits. */
    unsigned hits, stopped;
    /* Its own. */
    struct strlist writable;
    uint64_t used, limit;
    uint64_t ceiling; /* while writes are stopped; else 0 */
    uint64_t free_at_start, free_at_count, free_at_look;
    uint64_t written, cancelled; /* by its processes, in all */
    uint64_t uncounted;          /* what they have written since the count */
    uint64_t growth;             /* of the writable places */
    uint64_t evicted, largest;   /* at the count: what had left the layer, and the largest file */
    uint64_t filled;             /* when a file last reached --file-size; at first, the start */
    usec_t followed;
    usec_t next_count; /* 0 before the first */
};

/* A poller's check. */
usec_t disk_look(void *disk);
/* Counts now, whatever the free space says. */
void disk_count(struct disk *disk);
void disk_free(struct disk *disk);
