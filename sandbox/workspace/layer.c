#include "sandbox/workspace/layer.h"

#include "common/frame.h"
#include "common/os/idmap.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/workspace/publisher.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define MAX_NOTE_SIZE (16 * MIB)
/* The entry that is locked by the session or pool that has the layer. */
#define OWNED "owned"
/* In a view: the layers of its sandboxes. */
#define RUNNING "running"

enum claim { CLAIM_NONE, CLAIM_ORPHAN, CLAIM_NOTEBOOK, CLAIM_KERNEL };

char *layer_find_views(const char *state)
{
    return alloc_format("%s/held", state);
}

static int lock_file(const char *layer, const char *name, bool wait)
{
    AUTO_FREE char *path = alloc_format("%s/%s", layer, name);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd >= 0 && flock(fd, LOCK_EX | (wait ? 0 : LOCK_NB)) == 0 ? take_fd(&fd) : -1;
}

int layer_claim_mount(const char *path, bool wait)
{
    return lock_file(path, LAYER_MOUNTED, wait);
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

static void list_paths(const char *folder, struct strlist *paths)
{
    AUTO_STRLIST names = path_list(AT_FDCWD, folder);
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, by_name);
    for (size_t i = 0; i < names.count; i++)
        strlist_adopt(paths, path_join(folder, names.items[i]));
}

void layer_list(const char *state, struct strlist *paths)
{
    AUTO_FREE char *folder = layer_find_views(state);
    list_paths(folder, paths);
}

static void list_running(const char *view, struct strlist *paths)
{
    AUTO_FREE char *folder = path_join(view, RUNNING);
    list_paths(folder, paths);
}

/* The launcher of a kernel that was killed still has it for a moment. */
static bool is_unused(const char *layer)
{
    AUTO_CLOSE int unowned = lock_file(layer, OWNED, false);
    AUTO_CLOSE int unmounted = unowned < 0 ? -1 : layer_claim_mount(layer, true);
    return unmounted >= 0;
}

static bool has_number(const char *view)
{
    const char *name = basename(view);
    return !name[strspn(name, "0123456789")];
}

static bool has_running_folder(const char *view)
{
    AUTO_FREE char *running = path_join(view, RUNNING);
    return access(running, F_OK) == 0;
}

bool layer_is_of_first_format(const char *path)
{
    return has_number(path) && !has_running_folder(path);
}

/* Under format 1 a sandbox had the view itself for its layer. */
bool layer_is_in_use(const char *path)
{
    AUTO_STRLIST running = {0};
    list_running(path, &running);
    for (size_t i = 0; i < running.count; i++)
        if (!is_unused(running.items[i]))
            return true;
    return !has_running_folder(path) && !is_unused(path);
}

static char *read_note(const char *layer, const char *name)
{
    AUTO_FREE char *path = alloc_format("%s/%s", layer, name);
    return path_read_setting(AT_FDCWD, path);
}

static int write_note(const char *layer, const char *name, const char *text, struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/%s", layer, name);
    return path_write(path, 0600, slice_of(text ? text : ""), error);
}

char *layer_notebook(const char *path)
{
    return read_note(path, "notebook");
}

void layer_list_hidden(const char *path, struct strlist *hidden)
{
    AUTO_FREE char *note = alloc_format("%s/hidden", path);
    AUTO_BUFFER contents = {0};
    path_read(note, MAX_NOTE_SIZE, &contents, ERROR_IGNORED);
    for (struct slice rest = buffer_slice(&contents), part; frame_take_part(&rest, &part);)
        strlist_adopt(hidden, slice_copy(part));
}

int layer_note_hidden(const char *path, const char *project, const struct strlist *hidden,
                      struct error *error)
{
    AUTO_STRLIST all = {0};
    layer_list_hidden(path, &all);
    size_t before = all.count;
    for (size_t i = 0; i < hidden->count; i++)
        if (path_within(hidden->items[i], project) && !strlist_contains(&all, hidden->items[i]))
            strlist_add(&all, hidden->items[i]);
    AUTO_BUFFER contents = {0};
    for (size_t i = 0; i < all.count; i++)
        frame_append_part(&contents, slice_of(all.items[i]));
    AUTO_FREE char *note = alloc_format("%s/hidden", path);
    return all.count == before ? 0 : path_replace(note, 0600, buffer_slice(&contents), error);
}

/* Its sandbox has passed all on, unless it was killed. */
static void remove_running(const char *layer, struct held *held)
{
    struct scan scan = {.layer = layer, .lower = held_lower(held)};
    AUTO_STATUS_REPORT unsaid = {0};
    AUTO_STRLIST mapped = {0};
    int result = scan_open(&scan, ERROR_IGNORED);
    if (result == 0) {
        scan_drop_drafts(&scan);
        struct publisher publisher = {&scan, held,  NULL,    PUBLISH_NONE,
                                      true,  false, &mapped, &unsaid};
        result = publisher_flush(&publisher) ? scan_save(&held->scan, ERROR_IGNORED) : -EIO;
        scan_close(&scan);
    }
    if (result == 0 || result == -ENOENT)
        tree_remove(AT_FDCWD, layer);
}

static void remove_idle_folders(struct held *held)
{
    struct scan *scan = &held->scan;
    for (size_t i = scan->changes.count; i-- > 0;) {
        const struct change *change = &scan->changes.items[i];
        if (change->ignored || (change->kind == CHANGE_FOLDER && change->state == CHANGE_SETTLED)) {
            scan_evict(scan, change);
            held->is_touched = true;
        }
    }
    held_update(held);
}

static void tidy(const char *view, int real)
{
    struct held held = {.scan = {.layer = view, .lower = {-1, real}}};
    AUTO_STRLIST running = {0};
    AUTO_STRLIST unused = {0};
    list_running(view, &running);
    for (size_t i = 0; i < running.count; i++)
        if (is_unused(running.items[i]))
            strlist_add(&unused, running.items[i]);
    if ((!unused.count && layer_is_in_use(view)) || held_open(&held, ERROR_IGNORED) < 0)
        return;
    for (size_t i = 0; i < unused.count; i++)
        remove_running(unused.items[i], &held);
    strlist_free(&running);
    list_running(view, &running);
    if (!running.count) {
        scan_drop_drafts(&held.scan);
        remove_idle_folders(&held);
        tree_remove(held.scan.lock, LAYER_WORK);
    }
    if (!running.count && !held.scan.changes.count && !held.scan.partial)
        tree_remove(AT_FDCWD, view);
    held_close(&held, ERROR_IGNORED);
}

void layer_tidy_all(const char *state, const char *project)
{
    AUTO_FREE char *views = layer_find_views(state);
    AUTO_CLOSE int guard = path_lock(AT_FDCWD, views, LOCK_EX);
    AUTO_CLOSE int real = open(project, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRLIST paths = {0};
    layer_list(state, &paths);
    for (size_t i = 0; guard >= 0 && real >= 0 && i < paths.count; i++)
        tidy(paths.items[i], real);
}

static enum claim claim_on(const char *layer, const struct layer_owner *owner)
{
    AUTO_FREE char *kernel = read_note(layer, "kernel");
    AUTO_FREE char *notebook = layer_notebook(layer);
    if (!has_number(layer))
        return CLAIM_NONE;
    if (owner->kernel && !strcmp(kernel, owner->kernel))
        return CLAIM_KERNEL;
    if (!strcmp(notebook, owner->notebook ? owner->notebook : ""))
        return CLAIM_NOTEBOOK;
    /* Its notebook has been renamed or deleted, or it never had one. */
    return access(notebook, F_OK) < 0 ? CLAIM_ORPHAN : CLAIM_NONE;
}

/* The unused one among `paths` that the owner has the best claim to, or NULL. */
static const char *find_claimed(const struct strlist *paths, const struct layer_owner *owner)
{
    const char *best = NULL;
    enum claim best_claim = CLAIM_NONE;
    for (size_t i = 0; i < paths->count && !owner->is_pool; i++) {
        enum claim claim = claim_on(paths->items[i], owner);
        if (claim > best_claim && !layer_is_in_use(paths->items[i])) {
            best = paths->items[i];
            best_claim = claim;
        }
    }
    return best;
}

bool layer_fits_pool(const char *state, const char *project, const struct layer_owner *owner,
                     bool shares)
{
    AUTO_STRLIST paths = {0};
    layer_tidy_all(state, project);
    layer_list(state, &paths);
    return !owner->session && (shares || !find_claimed(&paths, owner));
}

static char *find_free_number(const char *folder)
{
    for (unsigned number = 1;; number++) {
        char *path = alloc_format("%s/%u", folder, number);
        if (access(path, F_OK) < 0)
            return path;
        free(path);
    }
}

static char *choose_view(const char *state, const struct layer_owner *owner, bool shares)
{
    AUTO_FREE char *views = layer_find_views(state);
    if (owner->session || shares)
        return path_join(views, owner->session ? owner->session : LAYER_SHARED);
    AUTO_STRLIST paths = {0};
    layer_list(state, &paths);
    const char *claimed = find_claimed(&paths, owner);
    return claimed ? alloc_string(claimed) : find_free_number(views);
}

char *layer_find_view(const struct layer *layer)
{
    AUTO_FREE char *running = path_parent(layer->path);
    return path_parent(running);
}

int layer_assign(const struct layer *layer, const struct layer_owner *owner, struct error *error)
{
    AUTO_FREE char *view = layer_find_view(layer);
    if (!strcmp(basename(view), LAYER_SHARED))
        return 0;
    if (write_note(view, "kernel", owner->kernel, error) < 0)
        return -EIO;
    return write_note(view, "notebook", owner->notebook, error);
}

static int make_layer(const char *path, struct error *error)
{
    AUTO_FREE char *upper = path_join(path, LAYER_UPPER);
    if (access(upper, F_OK) == 0)
        return 0;
    return idmap_make_folder(path, 0700, error) < 0 ? -EIO : idmap_make_folder(upper, 0755, error);
}

int layer_make_view(const char *path, struct error *error)
{
    AUTO_FREE char *running = path_join(path, RUNNING);
    return make_layer(path, error) < 0 ? -EIO : path_make_folders(running, 0700, error);
}

int layer_open(struct layer *layer, const char *state, const char *project,
               const struct layer_owner *owner, bool shares, struct error *error)
{
    AUTO_FREE char *views = layer_find_views(state);
    if (path_make_folders(views, 0700, error) < 0)
        return -EIO;
    layer_tidy_all(state, project);
    AUTO_CLOSE int guard = path_lock(AT_FDCWD, views, LOCK_EX);
    if (guard < 0)
        return error_errno(error, "cannot lock %s", views);
    AUTO_FREE char *view = choose_view(state, owner, shares);
    AUTO_FREE char *running = path_join(view, RUNNING);
    if (owner->session && access(view, F_OK) == 0 && layer_is_in_use(view))
        return error_set(error, "--session: '%s' is in use in this folder", owner->session);
    if (layer_make_view(view, error) < 0)
        return -EIO;
    layer->path = find_free_number(running);
    if (make_layer(layer->path, error) < 0)
        return -EIO;
    layer->lock = lock_file(layer->path, OWNED, false);
    return layer->lock < 0 ? error_errno(error, "cannot lock %s", layer->path)
                           : layer_assign(layer, owner, error);
}

void layer_close(struct layer *layer)
{
    alloc_close_at(&layer->lock);
    alloc_free_at(&layer->path);
}
