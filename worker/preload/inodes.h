/*
 * Keeps the inode number of an open file that has been made anew for a restored worker. SQLite
 * refuses to write once the path of its database has another. Numbers are only ever swapped, so no
 * two files come to have the same.
 */
#pragma once

#include "worker/preload/preload.h"

/* From now on, stat gives the file those numbers, and its own to any that has those. */
void inodes_keep(const char *path, uint64_t device, uint64_t inode);
void inodes_forget(void);
/* As fstatat, or without a path as fstat, but with the identities that are kept. */
int inodes_stat(int at, const char *path, struct stat *status, int flags);
