/* Who a sandbox's processes are, inside it and to the host. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Inside, they have the caller's ids. To the host they do too, unless the caller is root. */
struct idmap {
    uid_t uid, host_uid;
    gid_t gid, host_gid;
    bool privileged;
};

/* Serves the next tree too, if that has the same owner. `namespace` starts as -1; close it. */
struct loan {
    uid_t uid;
    gid_t gid;
    int namespace;
};

struct idmap idmap_of_sandbox(void);
/* From now on the next two leave root as it is, for a sandbox that has no user namespace. */
void idmap_use_own_ids(bool on);
/* Makes a folder, if it is missing, and gives it to that user. */
int idmap_make_folder(const char *path, mode_t mode, struct error *error);
/* For root: this thread uses files as that user from now on, or as itself again. */
void idmap_act_as_sandbox(bool on);
/* Writes the id maps of the user namespace that `pid` has just created. */
int idmap_map(const struct idmap *ids, pid_t pid, struct error *error);
/* From inside that namespace: takes on the identity. Capabilities stay. */
int idmap_assume(const struct idmap *ids, struct error *error);
/* For root: makes the files of a detached mount's owner appear as the sandbox's own. */
int idmap_lend_tree(const struct idmap *ids, struct loan *loan, int tree, struct error *error);
