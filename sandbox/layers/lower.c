#include "sandbox/layers/lower.h"

#include "common/os/path.h"

#include <fcntl.h>
#include <unistd.h>

static bool is_there(int folder, const char *name)
{
    return folder >= 0 && faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static struct lower enter(struct lower folder, const char *name)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int held = folder.held < 0 ? -1 : openat(folder.held, name, flags);
    bool is_covered = folder.real < 0 || (held < 0 && is_there(folder.held, name));
    return (struct lower){held, is_covered ? -1 : openat(folder.real, name, flags)};
}

struct lower lower_open_folder(struct lower lower, const char *path)
{
    AUTO_FREE char *names = alloc_string(*path ? path : ".");
    char *rest = names;
    struct lower folder = enter(lower, strsep(&rest, "/"));
    for (char *name; (name = strsep(&rest, "/"));) {
        struct lower next = enter(folder, name);
        lower_close(&folder);
        folder = next;
    }
    return folder;
}

void lower_close(struct lower *lower)
{
    alloc_close_at(&lower->held);
    alloc_close_at(&lower->real);
}

struct lower_entry lower_find(struct lower lower, const char *path)
{
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *parent = path_parent(path);
    AUTO_LOWER opened = slash ? lower_open_folder(lower, parent) : LOWER_NONE;
    struct lower folder = slash ? opened : lower;
    const char *name = slash ? slash + 1 : path;
    struct lower_entry entry = {.root = lower.held};
    entry.stamp = transfer_stat(folder.held, name, &entry.status);
    entry.is_held = entry.stamp != FILE_VERSION_ABSENT;
    if (transfer_is_whiteout(&entry.status))
        return (struct lower_entry){.root = -1, .is_held = true};
    if (!entry.is_held) {
        entry.stamp = transfer_stat(folder.real, name, &entry.status);
        entry.root = entry.stamp ? lower.real : -1;
    }
    return entry;
}

struct source lower_open_source(struct lower lower, const char *path)
{
    return transfer_open_source(lower_find(lower, path).root, path);
}

void lower_list(struct lower folder, struct strlist *names)
{
    AUTO_STRLIST real = path_list(folder.real, ".");
    AUTO_STRLIST held = path_list(folder.held, ".");
    for (size_t i = 0; i < held.count; i++)
        if (lower_find(folder, held.items[i]).stamp)
            strlist_add(names, held.items[i]);
    for (size_t i = 0; i < real.count; i++)
        if (!is_there(folder.held, real.items[i]))
            strlist_add(names, real.items[i]);
}
