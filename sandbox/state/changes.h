/* Lists, shows, applies or discards held changes, for `redoubt changes` and `%redoubt changes`. */
#pragma once

#include "common/error.h"
#include "common/strlist.h"

#include <stdint.h>
#include <stdio.h>

struct changes {
    /* The caller's. */
    const char *action;
    const char *folder;      /* where the user is; paths are given and shown from there */
    struct strlist projects; /* each project's path, and then its state */
    const char *session;     /* the only view to look at, or NULL */
    struct strlist paths;    /* none stands for all */
    bool is_for_cell;        /* it shows and applies nothing that is hidden from cells */
    uint64_t expected;       /* unless 0, the `token` that these changes have to have */
    FILE *out;
    /* What has come of it. */
    size_t handled;
    uint64_t token; /* stands for the chosen changes, as they are */
    /* The caller frees these. */
    struct strlist failures;
    struct strlist listed; /* for each of a `list`: its kind, its path, and "conflict" or "" */
};

bool changes_has_action(const char *name);
int changes_review(struct changes *changes, struct error *error);
