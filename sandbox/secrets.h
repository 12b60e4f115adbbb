/* The paths that stay hidden although they lie within something that a sandbox sees. */
#pragma once

#include "common/strlist.h"

/*
 * Adds the credential files of the working folder, and the home's dot entries if it is in there.
 * `lasting` is the folder's lasting state, or NULL.
 */
void secrets_list(struct strlist *hidden, const char *folder, const char *home,
                  const char *lasting);
/* Whether `path` is or lies in one of those, by its name alone. */
bool secrets_include(const char *folder, const char *home, const char *path);
/* Adds `path`, which need not exist: as it is given, where it lies, and what it leads to. */
void secrets_add(struct strlist *hidden, const char *path);
/* Where `path` lies: with all symbolic links resolved but its own last name. The caller frees it.
 */
char *secrets_locate(const char *path);
