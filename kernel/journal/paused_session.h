/*
 * A paused session is a journal's folder under another name, with the files of its sandbox and a
 * note. A fork begins as such a folder too. No kernel touches one unless it is told to resume it.
 */
#pragma once

#include "kernel/journal/journal.h"

/* What a kernel is to go on from. All zeroes is its own journal, if it was killed. */
struct resumption {
    bool resumes;
    const char *fork; /* its id, or NULL */
};

/* While `journals` is locked: makes that the journal's folder, `name`. */
int paused_session_take(struct journal *self, int journals, const char *name,
                        const struct resumption *from, struct error *error);
/* Once the history has been read. */
int paused_session_load(struct journal *self, struct error *error);
/* At a pause: writes the note. */
int paused_session_note(const struct journal *self, struct error *error);
/* At the end, while the journal's folder is still locked. */
void paused_session_store(const struct journal *self);

/* Makes the folder of a fork, but for its files. Returns its path, or NULL. The caller frees it. */
char *paused_session_make_fork(const struct journal *self, const struct strlist *waiting,
                               struct error *error);
/* The same for one that has been made, whose history it reads. */
char *paused_session_read_fork(const struct journal *self, const char *id, struct history *history,
                               struct error *error);
void paused_session_remove(const char *folder);
