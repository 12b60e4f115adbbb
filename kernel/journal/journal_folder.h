/*
 * The folder that keeps a session's journal and saved values, and the locks that mark it as in use.
 * Whoever takes or tries one of those locks first locks the JOURNALS folder above it.
 *
 * `shared` is a state folder that other machines use too, or NULL for the user's own.
 */
#pragma once

#include "common/units.h"

#include <stdbool.h>

/* In the state of a working folder. It has a folder for each session. */
#define JOURNALS "journals"
/* How its name starts for a --session, while it is paused, or for a fork that has not started. */
#define NAMED_PREFIX "session-"
#define PAUSED_PREFIX "paused-"
#define FORK_PREFIX "fork-"
/* In a session's folder. */
#define JOURNAL "journal"
#define SAVED "saved"
#define PAUSE "pause"
#define PAUSED_SANDBOX "sandbox" /* the folder that its sandbox had */
#define EXPORTED "files"         /* or in place of that, a file store */
#define SHUT_DOWN "shut-down"    /* in a shared one: nobody is going to resume it */

/* The JOURNALS of a working folder, which may not exist. The caller frees it. */
char *journal_folder_find_parent(const char *shared, const char *folder, struct error *error);
/* Tries to lock a journal that is open for writing. Returns whether someone else has it. */
bool journal_folder_is_taken(int journal);
/* Returns the locked folder of a session that no kernel has, or -1. */
int journal_folder_lock_unused(int journals, const char *name);
/* The time since a file was changed, or UINT64_MAX if there is none. */
usec_t journal_folder_age_of(int at, const char *path);
