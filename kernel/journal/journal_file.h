/*
 * The folder that keeps a session's journal, and the saved values beside it.
 * A lock marks the folder as in use. A journal that cannot be written never stops the session.
 *
 * `shared` is a state folder that other machines use too, or NULL for the user's own.
 */
#pragma once

#include "kernel/journal/paused_session.h"
#include "sandbox/policy/spec.h"

/*
 * It fails if the session is in use, its journal is of a newer format, `shared` cannot be used, or
 * there is nothing to go on `from`. Close it even then.
 */
int journal_file_open(struct journal *journal, const char *shared, const char *folder,
                      const struct layer_owner *owner, const struct resumption *from,
                      struct error *error);
/*
 * For a client that tells of the notebook only later. Returns true if no cell has run yet, and
 * opening anew with that notebook would find an earlier journal.
 */
bool journal_file_note_notebook(struct journal *journal, const char *path);
/* Where the current folder has that fork if it is given, else that owner once it is paused. The
 * caller frees it. */
char *journal_file_find_paused(const struct layer_owner *owner, const char *fork);
void journal_file_close(struct journal *journal);
