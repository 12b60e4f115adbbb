/* Which files are data, and may appear in the real folder unasked. docs/files.md has the lists. */
#pragma once

#include "sandbox/markup/markup.h"

/* DuckDB's log is the name of its database with this after it. */
#define DATAFILES_LOG ".wal"

/* `path` is relative to the project. Pages are HTML and SVG, which can hold scripts. */
bool datafiles_include(const char *path, bool with_pages);
/* By its suffix, and only if it is not compressed. */
bool datafiles_is_page(const char *path, enum markup_type *type);
/* Whether a folder of that name has only what tools make again by themselves. */
bool datafiles_is_cache(const char *name);
/* Whether it is named like one of the files that together make one table, or one database. */
bool datafiles_is_part(const char *path);
/*
 * A key that the files of one dataset have in common, or NULL. `remade` is the outermost folder of
 * the path that was deleted and made again, or NULL. Those that lie in the top folder or in `start`
 * are each their own, unless they are named like parts. The caller frees it.
 */
char *datafiles_find_dataset(const char *path, const char *remade, const char *start);
