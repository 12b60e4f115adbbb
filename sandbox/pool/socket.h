/*
 * How a pool is reached: a socket in the working folder's lasting state, which no sandbox sees.
 * Each side also checks that the other is the same user.
 */
#pragma once

#include "common/error.h"
#include "common/strlist.h"

/* Returns the listener, which does not block, or a negative errno. It removes those of dead pools.
 */
int door_open(const char *lasting, struct error *error);
void door_close(const char *lasting, int listener);
void door_list(const char *lasting, struct strlist *names);
/* These return -1, or a socket on which no call waits for long. */
int door_accept(int listener);
int door_connect(const char *lasting, const char *name);
