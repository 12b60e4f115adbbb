/*
 * The files of an ended session's saved values. Its cells could write anything there, so no link is
 * followed. `session` is its locked folder. A file counts by its length or its blocks, if more.
 */
#pragma once

#include <stdint.h>

/* It notes the result beside the files, so that asking again costs the same however many they are.
 */
uint64_t saved_files_measure(int session);
/*
 * Keeps the newest files that fit into `room`, and removes the rest. Returns the room that is left
 * for still older ones. A file that alone passes `limit` goes without taking the older ones along.
 */
uint64_t saved_files_trim(int session, uint64_t room, uint64_t limit);
