#include "sandbox/workspace/review.h"

#include "common/units.h"
#include "sandbox/tree.h"
#include "sandbox/workspace/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define CONFLICT "it has been changed in the real folder since; see `diff`, then `discard`"

struct search {
    uint64_t since;
    dev_t device;
    bool found;
};

/* Another file system counts too, since the sandbox has never seen what is on it. */
static bool find_newer(void *context, const struct tree_entry *entry)
{
    struct search *search = context;
    search->found |= units_nanoseconds(entry->status.st_ctim) > search->since ||
                     entry->status.st_dev != search->device;
    return !search->found;
}

bool review_is_contested(const struct survey *survey, const struct change *change)
{
    if (change->outer != change->base)
        return true;
    if (!S_ISDIR(change->outer_mode))
        return false;
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(survey->real, change->path, &name);
    struct stat above;
    if (parent < 0 || fstat(parent, &above) < 0)
        return true;
    struct search search = {change->since, above.st_dev, false};
    return tree_walk(parent, name, false, find_newer, &search) < 0 || search.found;
}

static int remove_outer(const struct survey *survey, struct change *change)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(survey->real, change->path, &name);
    bool folder = S_ISDIR(change->outer_mode);
    if (parent >= 0 && folder)
        tree_remove(parent, name);
    if (parent < 0 || (unlinkat(parent, name, folder ? AT_REMOVEDIR : 0) < 0 && errno != ENOENT))
        return -1;
    change->outer = STAMP_ABSENT;
    return 0;
}

static int apply_file(const struct survey *survey, struct change *change)
{
    AUTO_CLOSE int file = transfer_open(survey->upper, change->path, O_RDONLY);
    if (file < 0 || (S_ISDIR(change->outer_mode) && remove_outer(survey, change) < 0))
        return -1;
    return transfer_place_file(survey->real, change, file, change->inner_mode & ACCESSPERMS, true);
}

static int apply_link(const struct survey *survey, struct change *change)
{
    char text[PATH_MAX];
    if (transfer_read_link(survey->upper, change->path, text, sizeof text) < 0 ||
        (S_ISDIR(change->outer_mode) && remove_outer(survey, change) < 0))
        return -1;
    return transfer_place_link(survey->real, change, text);
}

static int apply_folder(const struct survey *survey, struct change *change)
{
    return transfer_place_folder(survey->real, change);
}

int review_apply(struct survey *survey, struct change *change, struct error *error)
{
    static int (*const ways[])(const struct survey *, struct change *) = {
        [CHANGE_FILE] = apply_file,
        [CHANGE_LINK] = apply_link,
        [CHANGE_FOLDER] = apply_folder,
        [CHANGE_DELETION] = remove_outer,
    };
    if (!ways[change->kind])
        return error_set(error, "a pipe or socket can only be discarded");
    if (review_is_contested(survey, change))
        return error_set(error, CONFLICT);
    if (change->kind != CHANGE_DELETION &&
        transfer_make_way(survey->upper, survey->real, change->path) < 0)
        return errno == ENOTDIR
                   ? error_set(error, "its folder takes the place of a file; apply that folder")
                   : error_errno(error, "cannot make its folder");
    if (ways[change->kind](survey, change) < 0)
        return errno == ESTALE ? error_set(error, CONFLICT)
                               : error_errno(error, "cannot change the real folder");
    survey_settle(survey, change);
    return 0;
}

static bool has_inner(const struct survey *survey, const struct change *change)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(survey->upper, change->path, &name);
    return parent >= 0 && faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_under_opaque(const struct survey *survey, const struct change *change)
{
    AUTO_FREE char *path = alloc_string(change->path);
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        const struct change *folder = ledger_find(&survey->changes, path);
        if (folder && folder->opaque)
            return true;
    }
    return false;
}

int review_discard(struct survey *survey, struct change *change, struct error *error)
{
    if (change->implied || is_under_opaque(survey, change))
        survey_spell_out(survey);
    /* Removing it would not reach that sandbox. Marked as out of date, it is overwritten there. */
    if (change->kind == CHANGE_FILE && transfer_is_open(survey->upper, change->path)) {
        survey_settle(survey, change);
        change->base = STAMP_UNKNOWN;
        return 0;
    }
    struct change before = *change;
    survey_evict(survey, change);
    if (has_inner(survey, change)) {
        *change = before;
        return error_set(error, "it cannot be removed from the held changes");
    }
    AUTO_FREE char *path = alloc_string(change->path);
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        struct change *folder = ledger_find(&survey->changes, path);
        if (!folder || folder->outer != STAMP_ABSENT)
            break;
        before = *folder;
        survey_evict(survey, folder);
        if (has_inner(survey, folder))
            *folder = before;
    }
    return 0;
}
