/* Takes a session's changes to the project's files back, or makes them again. */
#pragma once

#include "sandbox/snapshots/manifest.h"
#include "sandbox/workspace/publisher.h"

/*
 * Both record what they do under `mark`, and tell the publisher's status report of it. They use its
 * held changes, its spec and nothing of its scan.
 */
/*
 * All from the mark `from` on, but for what others have changed since. `spared` is NULL for an
 * undo. Else uploads go back too, and no path that it has.
 */
void undo_files_take_back(const struct publisher *publisher, uint64_t from, uint64_t mark,
                          const struct manifest *spared);
/* Those of the mark `of`, which have been taken back: all of them, or none. */
void undo_files_make_again(const struct publisher *publisher, uint64_t of, uint64_t mark);
