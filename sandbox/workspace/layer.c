#include "sandbox/workspace/layer.h"

#include "common/frame.h"
#include "common/path.h"
#include "sandbox/identity.h"
#include "sandbox/tree.h"
#include "sandbox/workspace/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define MAX_NOTE_SIZE (16 * MIB)
/* The entry that is locked by the session or pool that has the layer. */
#define OWNED "owned"

enum claim { CLAIM_NONE, CLAIM_ORPHAN, CLAIM_NOTEBOOK, CLAIM_KERNEL };

static char *layers_folder(const char *lasting)
{
    return alloc_format("%s/held", lasting);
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

void layer_list(const char *lasting, struct strlist *paths)
{
    AUTO_FREE char *folder = layers_folder(lasting);
    AUTO_STRLIST struct strlist names = {0};
    path_list(AT_FDCWD, folder, &names);
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, by_name);
    for (size_t i = 0; i < names.count; i++)
        strlist_adopt(paths, alloc_format("%s/%s", folder, names.items[i]));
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
    AUTO_BUFFER struct buffer contents = {0};
    struct error ignored;
    path_read(note, MAX_NOTE_SIZE, &contents, &ignored);
    for (struct slice rest = buffer_slice(&contents), part; frame_take_part(&rest, &part);)
        strlist_adopt(hidden, slice_copy(part));
}

int layer_note_hidden(const char *path, const char *folder, const struct strlist *hidden,
                      struct error *error)
{
    AUTO_STRLIST struct strlist all = {0};
    layer_list_hidden(path, &all);
    size_t before = all.count;
    for (size_t i = 0; i < hidden->count; i++)
        if (path_within(hidden->items[i], folder) && !strlist_contains(&all, hidden->items[i]))
            strlist_add(&all, hidden->items[i]);
    AUTO_BUFFER struct buffer contents = {0};
    for (size_t i = 0; i < all.count; i++)
        frame_append_part(&contents, slice_of(all.items[i]));
    AUTO_FREE char *note = alloc_format("%s/hidden", path);
    return all.count == before ? 0 : path_replace(note, 0600, buffer_slice(&contents), error);
}

/* A foreign file could not be copied up again, so later sessions could not write to it. */
static bool is_spare(const struct change *change)
{
    return change->state == CHANGE_SETTLED &&
           !(change->kind == CHANGE_FILE && change->foreign && change->base == change->outer);
}

static void tidy(const char *layer, int real)
{
    AUTO_CLOSE int unowned = lock_file(layer, OWNED, false);
    AUTO_CLOSE int unmounted = unowned < 0 ? -1 : layer_claim_mount(layer, false);
    struct survey survey = {.layer = layer, .real = real};
    struct error ignored;
    if (unmounted < 0 || survey_open(&survey, &ignored) < 0)
        return;
    survey_drop_drafts(&survey);
    survey_spell_out(&survey);
    /* Forgotten first: if this is cut short, what is gone must not look deleted by a cell. */
    for (size_t i = 0; i < survey.changes.count; i++)
        if (is_spare(&survey.changes.items[i]) && survey.changes.items[i].kind != CHANGE_FOLDER) {
            survey.changes.items[i].base = STAMP_ABSENT;
            survey.altered = true;
        }
    if (survey_save(&survey, &ignored) == 0)
        for (size_t i = survey.changes.count; i-- > 0;) {
            const struct change *change = &survey.changes.items[i];
            if (is_spare(change) || change->ignored ||
                (change->kind == CHANGE_DELETION && !change->outer))
                survey_evict(&survey, change);
        }
    survey_repeat(&survey);
    survey_save(&survey, &ignored);
    tree_remove(survey.lock, LAYER_WORK);
    if (!survey.changes.count && !survey.partial)
        tree_remove(AT_FDCWD, layer);
    survey_close(&survey);
}

void layer_tidy_all(const char *lasting, const char *folder)
{
    AUTO_FREE char *layers = layers_folder(lasting);
    AUTO_CLOSE int guard = path_lock(AT_FDCWD, layers, LOCK_EX);
    AUTO_CLOSE int real = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRLIST struct strlist paths = {0};
    layer_list(lasting, &paths);
    for (size_t i = 0; guard >= 0 && real >= 0 && i < paths.count; i++)
        tidy(paths.items[i], real);
}

static enum claim claim_on(const char *layer, const struct layer_owner *owner)
{
    const char *name = strrchr(layer, '/') + 1;
    AUTO_FREE char *kernel = read_note(layer, "kernel");
    AUTO_FREE char *notebook = layer_notebook(layer);
    if (name[strspn(name, "0123456789")])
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
        AUTO_CLOSE int unowned = claim > best_claim ? lock_file(paths->items[i], OWNED, false) : -1;
        if (unowned >= 0) {
            best = paths->items[i];
            best_claim = claim;
        }
    }
    return best;
}

bool layer_would_be_new(const char *lasting, const char *folder, const struct layer_owner *owner)
{
    AUTO_STRLIST struct strlist paths = {0};
    layer_tidy_all(lasting, folder);
    layer_list(lasting, &paths);
    return !owner->session && !find_claimed(&paths, owner);
}

static char *choose(const char *lasting, const struct layer_owner *owner)
{
    AUTO_FREE char *layers = layers_folder(lasting);
    if (owner->session)
        return alloc_format("%s/%s", layers, owner->session);
    AUTO_STRLIST struct strlist paths = {0};
    layer_list(lasting, &paths);
    const char *best = find_claimed(&paths, owner);
    for (unsigned number = 1; !best; number++) {
        AUTO_FREE char *path = alloc_format("%s/%u", layers, number);
        if (!strlist_contains(&paths, path))
            return alloc_string(path);
    }
    return alloc_string(best);
}

int layer_assign(const struct layer *layer, const struct layer_owner *owner, struct error *error)
{
    if (write_note(layer->path, "kernel", owner->kernel, error) < 0)
        return -EIO;
    return write_note(layer->path, "notebook", owner->notebook, error);
}

int layer_open(struct layer *layer, const char *lasting, const char *folder,
               const struct layer_owner *owner, struct error *error)
{
    AUTO_FREE char *layers = layers_folder(lasting);
    if (path_make_folders(layers, 0700, error) < 0)
        return -EIO;
    layer_tidy_all(lasting, folder);
    AUTO_CLOSE int guard = path_lock(AT_FDCWD, layers, LOCK_EX);
    if (guard < 0)
        return error_errno(error, "cannot lock %s", layers);
    layer->path = choose(lasting, owner);
    AUTO_FREE char *upper = alloc_format("%s/" LAYER_UPPER, layer->path);
    if (identity_make_folder(layer->path, 0700, error) < 0)
        return -EIO;
    layer->lock = lock_file(layer->path, OWNED, false);
    if (layer->lock < 0 && errno == EWOULDBLOCK)
        return error_set(error, "--session: '%s' is in use in this folder",
                         strrchr(layer->path, '/') + 1);
    if (layer->lock < 0)
        return error_errno(error, "cannot lock %s", layer->path);
    return identity_make_folder(upper, 0755, error) < 0 ? -EIO : layer_assign(layer, owner, error);
}

void layer_close(struct layer *layer)
{
    alloc_close_at(&layer->lock);
    alloc_free_at(&layer->path);
}
