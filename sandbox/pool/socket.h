/*
 * How a pool is reached: a socket in the working folder's state, which no sandbox sees.
 * Each side also checks that the other is the same user.
 */
#pragma once

#include "common/error.h"
#include "common/strlist.h"

/* Returns the listener, which does not block, or a negative errno. It removes those of dead pools.
 */
int pool_socket_open(const char *folder_state, struct error *error);
void pool_socket_close(const char *folder_state, int listener);
struct strlist pool_socket_list(const char *folder_state);
/* These return -1, or a socket on which no call waits for long. */
int pool_socket_accept(int listener);
int pool_socket_connect(const char *folder_state, const char *name);
