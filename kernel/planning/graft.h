/* Makes the state of a related history, a fork's, that of this one, by recording its events anew.
 */
#pragma once

#include "kernel/history/history.h"

struct graft {
    const struct history *ours, *theirs;
    uint32_t first_lost; /* the first of ours that has to be taken back, or their count if none */
    /* Its own. */
    uint32_t next;   /* of theirs */
    uint32_t *place; /* for each of theirs, 1 + its index among ours */
};

void graft_begin(struct graft *self, const struct history *ours, const struct history *theirs);
/*
 * Gives the next event to record, and returns the execution that it stands for, or NULL at the end.
 * The event borrows from their history and from `effects`.
 */
const struct execution *graft_next(struct graft *self, struct event *event, struct buffer *effects);
/* Once that is recorded: appends the effects of a note with what was found out about it later. */
void graft_append_findings(const struct graft *self, const struct execution *its,
                           struct buffer *effects);
void graft_free(struct graft *self);
