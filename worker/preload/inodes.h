/*
 * Keeps the inode number of a file while it is open for updates. SQLite refuses to write once the
 * path of its database has another. Two things would change it:
 *
 * - A restored worker may get the file made anew. Its numbers are then swapped with the old ones,
 *   so that no two files come to have the same.
 * - An overlay shows a file that it has copied up with the lower one's number, but only while that
 *   has exactly one link; see ovl_getattr in Linux. Holding or applying a change replaces the lower
 *   file. The number in /proc/self/fdinfo stays, so each stat of an open database gets that one.
 */
#pragma once

#include "worker/preload/preload.h"

/* After each open, whether or not it has failed. */
void inodes_note_open(int fd, int flags);
/* From now on, stat gives the file those numbers, and its own to any that has those. */
void inodes_keep(const char *path, uint64_t device, uint64_t inode);
void inodes_forget(void);
/* As fstatat, or without a path as fstat, but with the identities that are kept. */
int inodes_stat(int at, const char *path, struct stat *status, int flags);
