#include "sandbox/tree.h"

#include "common/alloc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A folder deeper than this is moved to the top, so that the stack and open descriptors stay few.
 */
#define MAX_DEPTH 32

struct removal {
    int top;
    unsigned moved;
};

static void remove_entries(struct removal *removal, int folder, unsigned depth);

static int open_folder(int at, const char *name)
{
    if (fchmodat(at, name, 0700, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void move_to_top(struct removal *removal, int at, const char *name)
{
    for (unsigned number = removal->moved;; number++) {
        AUTO_FREE char *spare = alloc_format("deep-%u", number);
        if (renameat2(at, name, removal->top, spare, RENAME_NOREPLACE) == 0)
            removal->moved = number + 1;
        else if (errno == EEXIST)
            continue;
        return;
    }
}

static void remove_entry(struct removal *removal, int at, const char *name, unsigned depth)
{
    if (unlinkat(at, name, 0) == 0 || errno != EISDIR)
        return;
    AUTO_CLOSE int folder = open_folder(at, name);
    if (depth >= MAX_DEPTH) {
        move_to_top(removal, at, name);
    } else if (folder >= 0) {
        remove_entries(removal, folder, depth + 1);
        unlinkat(at, name, AT_REMOVEDIR);
    }
}

static void remove_entries(struct removal *removal, int folder, unsigned depth)
{
    int listing = openat(folder, ".", O_RDONLY | O_CLOEXEC);
    DIR *entries = listing < 0 ? NULL : fdopendir(listing);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_entry(removal, folder, entry->d_name, depth);
    closedir(entries);
}

void tree_remove(int at, const char *name)
{
    if (unlinkat(at, name, 0) == 0 || errno != EISDIR)
        return;
    AUTO_CLOSE int top = open_folder(at, name);
    struct removal removal = {.top = top};
    for (bool again = top >= 0; again;) {
        unsigned before = removal.moved;
        remove_entries(&removal, top, 0);
        again = removal.moved != before;
    }
    unlinkat(at, name, AT_REMOVEDIR);
}
