/*
 * Takes a session's changes to files back, or makes them again. The wanted versions are put into a
 * layer of their own, and pass from there as a cell's changes would: published, or held.
 */
#pragma once

#include "sandbox/workspace/publisher.h"

/*
 * Both record what they do under `mark`, and tell the publisher's status report of it. They use its
 * held changes, its spec and nothing of its scan.
 */
/* All changes from the mark `from` on, but for the files that others have changed since. */
void undo_files_take_back(const struct publisher *publisher, uint64_t from, uint64_t mark);
/* Those of the mark `of`, which have been taken back: all of them, or none. */
void undo_files_make_again(const struct publisher *publisher, uint64_t of, uint64_t mark);
