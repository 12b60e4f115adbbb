/* Paths and whole files. Returned strings are the caller's to free. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/strlist.h"

/* Whether `path` is `folder` or lies beneath it. Both are absolute and normal. */
bool path_within(const char *path, const char *folder);
/* `path` from the root, with its symbolic links left as they are. */
char *path_absolute(const char *path);
/* The same, and without ".", ".." or doubled slashes. */
char *path_normal(const char *path);
/* The way from `folder` to `path`, which are absolute and normal. */
char *path_relative(const char *path, const char *folder);
/* What follows `folder` in a path that is within it, without a slash first. It borrows. */
const char *path_beneath(const char *path, const char *folder);
/* All before the last slash, or "" if there is none. */
char *path_parent(const char *path);
/* Joins them with a slash, unless either is empty. */
char *path_join(const char *folder, const char *name);
/* `path` with the symbolic links resolved, as far as it exists. */
char *path_resolve(const char *path);
/* As O_PATH. It fails if there is a symbolic link on the way. */
int path_open_exactly(const char *path);
/* Adds each symbolic link that is passed on the way to the absolute `path`, and then its text. */
void path_list_links(const char *path, struct strlist *links);
/* The user's home folder, or NULL if there is none. */
char *path_home(void);
/* `path` with a leading ~ replaced by it, which no shell does after an = or in a file. */
char *path_expand(const char *path);
/* The folder that an XDG variable names, else `fallback` under the home folder, else NULL. */
char *path_xdg(const char *variable, const char *fallback);
/* Adds the folders of PATH, but no relative one: the working folder's files are not trusted. */
void path_list_searched(struct strlist *folders);
/* Jupyter's data folder for this user, or NULL. */
char *path_jupyter_data(void);

/* Like mkdir -p. */
int path_make_folders(const char *path, mode_t mode, struct error *error);
int path_read(const char *path, size_t limit, struct buffer *contents, struct error *error);
int path_write(const char *path, mode_t mode, struct slice contents, struct error *error);
/* Writes it beside `path` and renames it, so that nobody finds half of it. */
int path_replace(const char *path, mode_t mode, struct slice contents, struct error *error);
/* A small file of /proc or /sys, as a string that is empty if it cannot be read. */
char *path_read_setting(int at, const char *path);
/* The number after `label` at the start of a line of such a string, or 0. */
uint64_t path_find_number(const char *text, const char *label);
/* Opens a folder and takes a flock on it. Returns -1 with errno set if it cannot. */
int path_lock(int at, const char *path, int how);
/* The names in a folder. */
struct strlist path_list(int at, const char *path);
/* What a rename keeps: its inode, which may be used again, and its birth. "" where that is not
 * known. */
char *path_identify(const char *path);
