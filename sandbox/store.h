/*
 * A session's private folder on the host, under $XDG_STATE_HOME/redoubt. It holds what cells write,
 * and outlives each interpreter of the session. A lock marks it as in use.
 */
#pragma once

#include "common/error.h"

/* Its entries. */
#define STORE_TMP "tmp"
#define STORE_HOME "home"
#define STORE_UPPER "upper"         /* writes to the working folder */
#define STORE_TRANSIENT "transient" /* emptied for each interpreter */

struct store {
    char *state; /* all of Redoubt's state */
    char *path;
    char *cache; /* shared by the sessions of one working folder */
    int lock;
};

/* Creates a store, and removes those that no session holds any more. */
int store_open(struct store *store, const char *folder, struct error *error);
/* Removes it. */
void store_close(struct store *store);
