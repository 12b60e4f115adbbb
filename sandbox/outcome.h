/* What the trusted side has seen of a sandbox since it was last asked. */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"
#include "sandbox/workspace/ledger.h"

/* All zeroes is an empty one. Each list has a bound, past which nothing is added. */
struct outcome {
    uint64_t hits;           /* a mask of limits */
    uint64_t stopped;        /* the same, for a limit at which the whole sandbox was killed */
    uint64_t writes_stopped; /* it was over the disk limit at some time */
    uint64_t unreachable;    /* code has failed to connect to an address */
    uint64_t pids_uncounted; /* an rlimit keeps that limit, and tells nobody when it is hit */
    uint64_t cpu;            /* microseconds */
    uint64_t peak_memory;
    uint64_t held_count; /* the list is cut short, and this is not */
    struct strlist held;
    struct strlist contested; /* held, and now changed in the real folder too */
    struct strlist refused;   /* hosts */
    struct strlist problems;
};

#define AUTO_OUTCOME CLEANUP(outcome_free)

/* It passes over a change that is not worth a word: an empty new folder, or none at all. */
void outcome_add_held(struct outcome *outcome, const struct ledger *changes,
                      const struct change *change);
void outcome_add_contested(struct outcome *outcome, const char *path);
void outcome_add_refused(struct outcome *outcome, const char *host);
void outcome_add_problem(struct outcome *outcome, const char *text);
void outcome_merge(struct outcome *outcome, const struct outcome *later);
/* Leaves it empty. */
void outcome_free(struct outcome *outcome);

/* As a frame's payload. */
void outcome_encode(const struct outcome *outcome, struct buffer *payload);
bool outcome_decode(struct outcome *outcome, struct slice payload);
