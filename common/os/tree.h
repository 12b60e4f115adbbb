/* Folder trees that a sandbox wrote: of any depth and mode, and with links that lead anywhere. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#define TREE_MAX_DEPTH 128

struct tree_entry {
    int parent;
    const char *name;
    const char *path; /* from the top */
    unsigned depth;   /* 0 for what is in the top folder */
    struct stat status;
};

/* Returns whether to enter it, if it is a folder. */
typedef bool tree_visitor(void *context, const struct tree_entry *entry);

/*
 * Visits all that is beneath the folder `name`, each folder before its entries. It follows no link.
 * With `force`, a folder that its owner has closed is opened for the visit. Returns -ELOOP if the
 * tree is deeper than TREE_MAX_DEPTH, or another negative errno if a part could not be read.
 */
int tree_walk(int at, const char *name, bool force, tree_visitor *visit, void *context);
/* Removes as much of `name`, in the folder `at`, as it can. It follows no link. */
void tree_remove(int at, const char *name);
