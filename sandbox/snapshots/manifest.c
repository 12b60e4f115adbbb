#include "sandbox/snapshots/manifest.h"

#include "common/fields.h"
#include "common/frame.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "common/units.h"
#include "sandbox/layers/transfer.h"

#include <limits.h>
#include <unistd.h>

#define FIELD(name) FIELD_OF(manifest_entry, name)
static const struct field FIELDS[] = {FIELD(path),  FIELD(link),     FIELD(mode),
                                      FIELD(size),  FIELD(date),     FIELD(inode),
                                      FIELD(stamp), FIELD(contents), {FIELD_END, 0}};

static struct manifest_entry *append(struct manifest *self, struct manifest_entry entry)
{
    self->items = alloc_grow(self->items, self->count, sizeof entry);
    self->items[self->count] = entry;
    return &self->items[self->count++];
}

struct manifest_entry *manifest_add(struct manifest *self, int root, const char *path,
                                    const struct stat *status)
{
    char text[PATH_MAX] = "";
    if (S_ISLNK(status->st_mode))
        transfer_read_link(root, path, text, sizeof text);
    bool is_fresh = units_nanoseconds(status->st_ctim) + FILE_VERSION_DATE_LAG > units_date();
    return append(self,
                  (struct manifest_entry){
                      alloc_string(path), alloc_string(text), status->st_mode,
                      (uint64_t)status->st_size, units_nanoseconds(status->st_mtim), status->st_ino,
                      is_fresh ? FILE_VERSION_UNKNOWN : file_version_of(status), 0});
}

void manifest_copy_entry(struct manifest *self, const struct manifest_entry *entry)
{
    struct manifest_entry *copy = append(self, *entry);
    copy->path = alloc_string(entry->path);
    copy->link = alloc_string(entry->link);
}

struct walk {
    struct manifest *manifest;
    int root;
};

static bool visit(void *context, const struct tree_entry *entry)
{
    struct walk *walk = context;
    manifest_add(walk->manifest, walk->root, entry->path, &entry->status);
    return true;
}

int manifest_scan(struct manifest *self, int root)
{
    int result = tree_walk(root, ".", true, visit, &(struct walk){self, root});
    manifest_sort(self);
    return result == -ENOENT ? 0 : result; /* a thread has just removed a folder */
}

static int by_path(const void *left, const void *right)
{
    return change_index_compare_paths(((const struct manifest_entry *)left)->path,
                                      ((const struct manifest_entry *)right)->path);
}

void manifest_sort(struct manifest *self)
{
    if (self->count)
        qsort(self->items, self->count, sizeof *self->items, by_path);
}

struct manifest_entry *manifest_find(const struct manifest *self, const char *path)
{
    struct manifest_entry wanted = {.path = (char *)path};
    return self->count ? bsearch(&wanted, self->items, self->count, sizeof wanted, by_path) : NULL;
}

bool manifest_looks_same(const struct manifest *one, const struct manifest *other)
{
    bool is_same = one->count == other->count;
    for (size_t i = 0; is_same && i < one->count; i++) {
        const struct manifest_entry *left = &one->items[i];
        const struct manifest_entry *right = &other->items[i];
        is_same = !strcmp(left->path, right->path) && left->mode == right->mode &&
                  (S_ISDIR(left->mode) || (left->size == right->size && left->date == right->date));
    }
    return is_same;
}

bool manifest_load(struct manifest *self, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_BUFFER bytes = {0};
    if (path_read(path, SIZE_MAX / 2, &bytes, ERROR_IGNORED) < 0)
        return false;
    struct slice rest = buffer_slice(&bytes);
    for (struct slice part; frame_take_part(&rest, &part);) {
        struct manifest_entry entry = {0};
        if (!fields_decode(FIELDS, &entry, part))
            return false;
        append(self, entry);
    }
    return !rest.size;
}

int manifest_save(const struct manifest *self, const char *folder, const char *name,
                  struct error *error)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_BUFFER bytes = {0};
    AUTO_BUFFER part = {0};
    FOR_EACH_ENTRY (self) {
        buffer_clear(&part);
        fields_encode(FIELDS, entry, &part);
        frame_append_part(&bytes, buffer_slice(&part));
    }
    /* Linux writes a file out at once if it is cut short or takes the place of another. */
    unlink(path);
    return path_make_folders(folder, 0700, error) < 0
               ? -EIO
               : path_write(path, 0600, buffer_slice(&bytes), error);
}

void manifest_free(struct manifest *self)
{
    FOR_EACH_ENTRY (self)
        fields_free(FIELDS, entry);
    free(self->items);
    *self = (struct manifest){0};
}
