#include "sandbox/broker/view.h"

#include "common/os/path.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define DELETED " (deleted)"

struct fd_path view_path_of(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

char *view_read_link(int at, const char *path)
{
    char text[PATH_MAX];
    ssize_t size = readlinkat(at, path, text, sizeof text);
    return slice_copy((struct slice){text, (size_t)GREATER(size, 0)});
}

/* A link is opened itself. Any on the way was put there since the policy was read. */
static int open_source(const char *source)
{
    AUTO_FREE char *folder = path_parent(source);
    AUTO_CLOSE int parent = path_open_exactly(*folder ? folder : "/");
    return openat(parent, strrchr(source, '/') + 1, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

static int open_layer(const struct view *old, const char *marked, struct view_layer *layer,
                      struct error *error)
{
    *layer = (struct view_layer){alloc_string(marked + 1), NULL, -1, *marked == *VIEW_OWN};
    for (const struct view_mount *mount = old->mounts; mount < old->mounts + old->count; mount++)
        for (size_t i = 0; layer->root < 0 && i < mount->count; i++)
            if (!strcmp(mount->layers[i].source, layer->source))
                layer->root = fcntl(mount->layers[i].root, F_DUPFD_CLOEXEC, 0);
    if (layer->root < 0 && (layer->root = open_source(layer->source)) < 0)
        return error_errno(error, "cannot open %s", layer->source);
    layer->real = view_read_link(AT_FDCWD, view_path_of(layer->root).text);
    return 0;
}

static void free_mounts(struct view *self)
{
    for (struct view_mount *mount = self->mounts; mount < self->mounts + self->count; mount++) {
        for (size_t i = 0; i < mount->count; i++) {
            free(mount->layers[i].source);
            free(mount->layers[i].real);
            alloc_close_at(&mount->layers[i].root);
        }
        free(mount->target);
    }
    free(self->mounts);
}

int view_open(struct view *self, const char *session_dir, struct error *error)
{
    AUTO_FREE char *sessions = path_parent(session_dir);
    AUTO_FREE char *empty = alloc_format(VIEW_OTHER "%s/" VIEW_EMPTY_FOLDER, session_dir);
    *self = (struct view){.way = {"", VIEW_EMPTY, .count = 1},
                          .session_dir = alloc_string(session_dir),
                          .state_dir = path_parent(sessions),
                          .listings = path_join(session_dir, VIEW_LISTINGS)};
    return open_layer(self, empty, self->way.layers, error);
}

int view_load(struct view *self, const struct strlist *table, struct error *error)
{
    struct view old = *self;
    int result = 0;
    self->mounts = NULL;
    self->count = 0;
    for (char **word = table->items; result == 0 && word && *word; word++) {
        self->mounts = alloc_grow(self->mounts, self->count, sizeof *self->mounts);
        struct view_mount *mount = &self->mounts[self->count++];
        *mount = (struct view_mount){alloc_string(word[0]), (enum view_kind)word[1][0], .count = 0};
        for (word += 2; result == 0 && **word; word++)
            result = open_layer(&old, *word, &mount->layers[mount->count++], error);
    }
    free_mounts(&old);
    return result;
}

const struct view_mount *view_find(const struct view *self, const char *path)
{
    size_t index = self->count - 1;
    while (index && !path_within(path, self->mounts[index].target))
        index--;
    return &self->mounts[index];
}

bool view_has_mount_beneath(const struct view *self, const char *path)
{
    size_t size = strlen(path);
    for (size_t i = self->count; i-- > 0 && strlen(self->mounts[i].target) > size;)
        if (path_within(self->mounts[i].target, path))
            return true;
    return false;
}

static char *translate_listed(const struct view *self, const char *path)
{
    const char *name = path_beneath(path, self->listings);
    int size = (int)strcspn(name, "/");
    AUTO_FREE char *note = alloc_format("%s/%.*s" VIEW_LISTING_NOTE, self->listings, size, name);
    AUTO_FREE char *folder = view_read_link(AT_FDCWD, note);
    return *folder ? alloc_format("%s%s", folder, name + size) : NULL;
}

char *view_translate(const struct view *self, const char *real, bool *is_own)
{
    AUTO_FREE char *path = alloc_string(real);
    size_t size = strlen(path);
    const struct view_mount *best = NULL;
    const struct view_layer *its = NULL;
    *is_own = false;
    if (size > strlen(DELETED) && !strcmp(path + size - strlen(DELETED), DELETED) &&
        faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        path[size - strlen(DELETED)] = '\0';
    if (*path != '/')
        return NULL;
    if (path_within(path, self->listings))
        return translate_listed(self, path);
    for (const struct view_mount *mount = self->mounts; mount < self->mounts + self->count;
         mount++) {
        for (const struct view_layer *layer = mount->layers; layer < mount->layers + mount->count;
             layer++) {
            if (path_within(path, layer->real) &&
                (!its || strlen(layer->real) > strlen(its->real))) {
                best = mount;
                its = layer;
            }
        }
    }
    if (!its)
        return NULL;
    const char *rest = path_beneath(path, its->real);
    *is_own = its->is_own;
    return strcmp(best->target, "/") ? path_join(best->target, rest) : alloc_format("/%s", rest);
}
