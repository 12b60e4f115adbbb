/*
 * Keeps the inode number of an open file that has been made anew for a restored worker. SQLite
 * refuses to write once the path of its database has another. Numbers are only ever swapped, so no
 * two files come to have the same.
 */
#pragma once

#include "worker/preload/preload.h"

/* From now on, stat gives each of the two for the other. */
EXPORT void redoubt_swap_inodes(uint64_t device, uint64_t inode, uint64_t old_device,
                                uint64_t old_inode);
EXPORT void redoubt_forget_inodes(void);
void inodes_translate(struct stat *status);
