/* What the trusted side has seen of a sandbox since it was last asked. */
#pragma once

#include "sandbox/layers/change_index.h"
#include "sandbox/policy/spec.h"

enum held_kind { HELD_NEW, HELD_OVERWRITTEN, HELD_DELETED, HELD_KINDS };
/* What an undo or a redo has done about a file. */
enum reversed { REVERSED_DONE, REVERSED_CHANGED, REVERSED_GONE, REVERSED_KINDS };

/* Paths count from the working folder. The list is cut short, and the count is not. */
struct path_list {
    struct strlist paths;
    uint64_t count;
};

/* Of a STEP_REVIEW. */
struct review_answer {
    struct strlist text; /* one item, or none */
    struct strlist failures;
    struct strlist listed; /* see struct changes */
    uint64_t handled, token;
};

/* All zeroes is an empty one. Each list has a bound, past which nothing is added. */
struct status_report {
    uint64_t hits;           /* a mask of limits */
    uint64_t stopped;        /* the same, for a limit at which the whole sandbox was killed */
    uint64_t writes_stopped; /* it was over the disk limit at some time */
    uint64_t unreachable;    /* code has failed to connect to an address */
    uint64_t denied;         /* or to reach a path, which the hints explain */
    uint64_t pids_uncounted; /* an rlimit keeps that limit, and tells nobody when it is hit */
    uint64_t cpu;            /* microseconds */
    uint64_t peak_memory;
    uint64_t changed_files; /* in a way that an undo can take back */
    struct path_list held[HELD_KINDS], reversed[REVERSED_KINDS];
    struct path_list published, removed; /* in the real folder */
    struct strlist conflicts;            /* held, and now changed in the real folder too */
    struct strlist refused;              /* hosts */
    struct strlist problems;
    struct strlist hints;        /* sentences */
    struct review_answer answer; /* it is not merged */
};

#define AUTO_STATUS_REPORT CLEANUP(status_report_free) struct status_report

/* Paths count from the spec's project. This passes over an empty new folder, and what is no change.
 */
void status_report_add_held(struct status_report *self, const struct spec *spec,
                            const struct change_index *changes, const struct change *change);
void status_report_add_removed(struct status_report *self, const struct spec *spec,
                               const char *path);
void status_report_add_published(struct status_report *self, const struct spec *spec,
                                 const char *path);
void status_report_add_reversed(struct status_report *self, const struct spec *spec,
                                const char *path, enum reversed how);
void status_report_add_conflict(struct status_report *self, const struct spec *spec,
                                const char *path);
void status_report_add_refused(struct status_report *self, const char *host);
void status_report_add_problem(struct status_report *self, const char *text);
void status_report_add_hint(struct status_report *self, const char *text);
void status_report_merge(struct status_report *self, const struct status_report *later);
/* Leaves it empty. */
void status_report_free(struct status_report *self);

/* As a frame's payload. */
void status_report_encode(const struct status_report *self, struct buffer *payload);
bool status_report_decode(struct status_report *self, struct slice payload);
