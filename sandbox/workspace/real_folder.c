#include "sandbox/workspace/real_folder.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/layers/datafiles.h"

#include <fcntl.h>
#include <unistd.h>

static int real_of(const struct real_folder *self)
{
    return self->held->scan.lower.real;
}

static void list(const struct real_folder *self, const char *path, struct strlist *paths)
{
    AUTO_CLOSE int folder = transfer_open_folder(real_of(self), path, O_PATH);
    AUTO_STRLIST names = path_list(folder, ".");
    for (size_t i = 0; i < names.count; i++)
        strlist_adopt(paths, path_join(path, names.items[i]));
}

static bool is_cache(const char *path, const struct stat *status)
{
    return S_ISDIR(status->st_mode) && datafiles_is_cache(basename(path));
}

/* Whoever has it open for writing would go on writing to a file that is gone. */
bool real_folder_is_ours(struct real_folder *self, const char *path)
{
    struct stat status;
    uint64_t stamp = transfer_stat(real_of(self), path, &status);
    if (!stamp || is_cache(path, &status))
        return true;
    if (!S_ISDIR(status.st_mode))
        return published_find(&self->published, path, stamp) == ORIGIN_PUBLISHED &&
               !transfer_is_being_written(real_of(self), path);
    AUTO_STRLIST paths = {0};
    list(self, path, &paths);
    for (size_t i = 0; i < paths.count; i++)
        if (!real_folder_is_ours(self, paths.items[i]))
            return false;
    return paths.count ||
           published_find(&self->published, path, FILE_VERSION_CONSTANT) == ORIGIN_PUBLISHED;
}

/* Gives the stamp that it has afterwards. */
static int keep_version(struct real_folder *self, const char *path, uint64_t *stamp)
{
    struct stat status;
    errno = ESTALE;
    if (!real_folder_is_ours(self, path))
        return -1;
    versions_keep(self->held->versions, real_of(self), path);
    *stamp = transfer_stat(real_of(self), path, &status);
    return 0;
}

int real_folder_remove(struct real_folder *self, const char *path)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(real_of(self), path, &name);
    struct stat status;
    uint64_t stamp = transfer_stat(parent, name, &status);
    if (!stamp)
        return 0;
    if (is_cache(path, &status)) {
        tree_remove(parent, name);
        return 0;
    }
    versions_begin(self->held->versions, held_lower(self->held), path);
    if (!S_ISDIR(status.st_mode))
        return keep_version(self, path, &stamp) < 0 ? -1 : unlinkat(parent, name, 0);
    AUTO_STRLIST paths = {0};
    list(self, path, &paths);
    for (size_t i = 0; i < paths.count; i++)
        if (real_folder_remove(self, paths.items[i]) < 0)
            return -1;
    return unlinkat(parent, name, AT_REMOVEDIR);
}

static int make_way(struct real_folder *self, int from, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    struct stat status;
    if (!*parent || (transfer_stat(real_of(self), parent, &status) && S_ISDIR(status.st_mode)))
        return 0;
    if (make_way(self, from, parent) < 0)
        return -1;
    versions_begin(self->held->versions, held_lower(self->held), parent);
    if (transfer_make_way(from, real_of(self), path) < 0)
        return -1;
    published_add(&self->published, parent, FILE_VERSION_CONSTANT, ORIGIN_PUBLISHED);
    return 0;
}

int real_folder_put(struct real_folder *self, int from, const struct change *change,
                    const struct source *source, mode_t mode, bool is_append)
{
    struct change target = *change;
    struct stat status;
    if (source->file < 0 || make_way(self, from, change->path) < 0)
        return -1;
    struct version_record *record =
        versions_begin(self->held->versions, held_lower(self->held), change->path);
    target.lower = transfer_stat(real_of(self), change->path, &status);
    int result = is_append && target.lower == change->lower
                     ? transfer_append(real_of(self), &target, source->file)
                     : -1;
    if (result == 0 && record)
        record->is_append = true;
    if (result < 0 && keep_version(self, change->path, &target.lower) < 0)
        return -1;
    if (result < 0)
        result = transfer_place_file(real_of(self), &target, source, mode, false);
    int code = errno;
    /* Also after a failure, since keeping the old version has changed its stamp. */
    if (target.lower)
        published_add(&self->published, change->path, target.lower, ORIGIN_PUBLISHED);
    errno = code;
    return result;
}
