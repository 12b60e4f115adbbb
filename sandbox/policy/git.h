/*
 * The two files of a Git repository that cells see in another form: the config, without its tokens,
 * and the index, in which hidden files are marked "assume unchanged" so that they do not look
 * deleted.
 */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"

/* The folder with those files, for a `.git` that is one or points to one. The caller frees it. */
char *git_find_folder(const char *dot_git);

/* Appends a config without its secrets. Returns whether it had any. */
bool git_clean_config(const char *path, struct buffer *out);
/* False for a path that is no repository's config. */
bool git_config_has_secrets(const char *path);

bool git_is_index(const char *path);
/*
 * Appends the index of the work tree `top`, with a mark on each entry at or beneath a `hidden`
 * path. Adds the names of those entries to `marked`.
 */
void git_mark_index(const char *path, const char *top, const struct strlist *hidden,
                    struct buffer *out, struct strlist *marked);
/* Replaces the descriptor with one of a copy that has only the marks which the index `old` has. */
void git_unmark_index(int *index, int old);
/* Whether two indexes differ in nothing but marks, and what Git remembers of dates and sizes. */
bool git_has_same_entries(int one, int other);
