/*
 * Finds what a path of the sandbox leads to, as Linux would among overlays. It lets Linux follow no
 * link, and what it finds is held by a descriptor, so nothing can be swapped in afterwards.
 */
#pragma once

#include "sandbox/broker/view.h"
#include "sandbox/seccomp/notification.h"

#include <sys/stat.h>

struct node {
    char *path; /* without links; NULL for what has no name */
    const struct view_mount *mount;
    int fd; /* as O_PATH; -1 if there is nothing */
    struct stat status;
    unsigned layers; /* a mask of those that make it up */
    bool is_own;     /* it may be changed in place */
};

#define AUTO_NODE(name) CLEANUP(lookup_free) struct node name = {.fd = -1}

/* Who is asking. */
struct lookup {
    const struct view *view;
    const struct notification *call;
};

enum lookup_flag {
    LOOKUP_FOLLOWS = 1, /* a link at the end */
    LOOKUP_CREATES = 2, /* where only the last name is missing, the node gets its path and mount */
};

void lookup_free(struct node *self);
/* These return 0 or a negative errno. The path of the first is absolute, normal and has no link. */
int lookup_plain(const struct lookup *self, const char *path, struct node *node);
int lookup_path(const struct lookup *self, int at, const char *path, unsigned flags,
                struct node *node);
int lookup_descriptor(const struct lookup *self, int fd, struct node *node);
/* The text of a link as the sandbox sees it. The caller frees it. */
char *lookup_read_link(const struct lookup *self, const struct node *node);
/* The path of an entry of a folder. The caller frees it. */
char *lookup_join(const char *folder, const char *name);
/* Opens a folder's part in one layer. */
int lookup_open_part(const struct node *node, size_t layer, int flags);
