/* The paths that stay hidden although they lie within something that a sandbox sees. */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"

/* Whether an entry of that name is a secret, may be one, or may hold one in a fixed place. */
bool secrets_suspect(const char *name);
/* Adds the secret that such an entry is or holds, if there is one. */
void secrets_add_suspect(struct strlist *hidden, const char *path);
/* Adds the usual names in a folder, so that they are hidden even if they only appear later. */
void secrets_add_expected(struct strlist *hidden, const char *folder);
/* Whether `path` is or lies in a secret of the project, or a dot entry of a home in that. */
bool secrets_include(const char *project, const char *home, const char *path);
/* Changes with the names that are suspected. */
void secrets_describe(struct buffer *out);

/* Adds `path`, which need not exist: as it is given, where it lies, and what it leads to. */
void secrets_add(struct strlist *hidden, const char *path);
/* Where `path` lies, with all links resolved but its own last name. The caller frees it. */
char *secrets_locate(const char *path);
