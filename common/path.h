/* Paths and whole files. Returned strings are the caller's to free. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Whether `path` is `folder` or lies beneath it. Both are absolute and normal. */
bool path_within(const char *path, const char *folder);
/* `path` from the root, with its symbolic links left as they are. */
char *path_absolute(const char *path);
/* The same, and without ".", ".." or doubled slashes. */
char *path_normal(const char *path);
/* `path` with the symbolic links resolved, as far as it exists. */
char *path_resolve(const char *path);
/* The user's home folder, or NULL if there is none. */
char *path_home(void);
/* `path` with a leading ~ replaced by it, which no shell does after an = or in a file. */
char *path_expand(const char *path);
/* The folder that an XDG variable names, else `fallback` under the home folder, else NULL. */
char *path_xdg(const char *variable, const char *fallback);
/* Jupyter's data folder for this user, or NULL. */
char *path_jupyter_data(void);

/* Like mkdir -p. */
int path_make_folders(const char *path, mode_t mode, struct error *error);
int path_read(const char *path, size_t limit, struct buffer *contents, struct error *error);
int path_write(const char *path, mode_t mode, struct slice contents, struct error *error);
