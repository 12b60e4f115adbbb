/*
 * The worker's descriptors across the sleep of a fork.
 *
 * A fork that kept them would keep a pipe from ending, a port from being freed and a lock from
 * being released, and would share offsets and events with the worker. So each number gets a dead
 * socket, and the restored worker makes anew all that lay within the process.
 */
#pragma once

#include "worker/preload/file_versions.h"

/* While the threads are stopped. Returns a negative errno or 0. */
int descriptors_record(void);
/* Then: see file_version_copy. */
int descriptors_find_readable(const char *path);
/* In the fork. */
void descriptors_release(void);
/* In place of that, in a process that has come from a dump. Unnamed files are made in `folder`. */
void descriptors_recreate(const char *folder);
/* After the files have been restored. */
void descriptors_restore(const struct file_version *versions, size_t count);
/* Then: the next descriptor after `fd` that has stayed dead, or -1. */
EXPORT int redoubt_next_dead_descriptor(int fd);
