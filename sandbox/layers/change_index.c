#include "sandbox/layers/change_index.h"

#include "common/fields.h"
#include "common/frame.h"
#include "common/os/path.h"

/* The file is this line, and then each change as a part. */
#define TITLE "redoubt ledger "
#define VERSION "2"
#define MAX_SIZE (1024 * MIB)

static const struct field FIELDS[] = {
    FIELD_OF(change, path),  FIELD_OF(change, kind),   FIELD_OF(change, state),
    FIELD_OF(change, upper), FIELD_OF(change, base),   FIELD_OF(change, since),
    FIELD_OF(change, flags), FIELD_OF(change, digest), {FIELD_END, 0}};

/* Version 1 lacks the last two fields. */
static bool decode(struct change *change, struct slice part, bool is_first_version)
{
    AUTO_BUFFER whole = {0};
    if (!is_first_version)
        return fields_decode(FIELDS, change, part);
    buffer_append(&whole, part);
    frame_append_part(&whole, SLICE(""));
    frame_append_part(&whole, SLICE(""));
    return fields_decode(FIELDS, change, buffer_slice(&whole));
}

int change_index_load(struct change_index *self, const char *path, struct error *error)
{
    AUTO_BUFFER contents = {0};
    int result = path_read(path, MAX_SIZE, &contents, error);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    struct slice rest = buffer_slice(&contents);
    struct slice part;
    if (!slice_take_line(&rest, &part) || !slice_equals(slice_head(part, strlen(TITLE)), TITLE))
        return 0;
    bool is_first_version = slice_equals(part, TITLE "1");
    if (!is_first_version && !slice_equals(part, TITLE VERSION))
        return error_set(error, "%s was written by a newer Redoubt, and is left as it is", path);
    for (struct change change = {0};
         frame_take_part(&rest, &part) && decode(&change, part, is_first_version);)
        change_index_add(self, change);
    return 0;
}

int change_index_save(const struct change_index *self, const char *path, struct error *error)
{
    AUTO_BUFFER contents = {0};
    AUTO_BUFFER part = {0};
    buffer_append(&contents, SLICE(TITLE VERSION "\n"));
    for (size_t i = 0; i < self->count; i++) {
        fields_encode(FIELDS, &self->items[i], &part);
        frame_append_part(&contents, buffer_slice(&part));
        buffer_clear(&part);
    }
    return path_replace(path, 0600, buffer_slice(&contents), error);
}

struct change *change_index_add(struct change_index *self, struct change change)
{
    self->items = alloc_grow(self->items, self->count, sizeof change);
    self->items[self->count] = change;
    return &self->items[self->count++];
}

struct change *change_index_add_path(struct change_index *self, const char *path)
{
    return change_index_add(self, (struct change){.path = alloc_string(path)});
}

static int rank(char c)
{
    return c == '/' ? 1 : c ? 1 + (unsigned char)c : 0;
}

int change_index_compare_paths(const char *one, const char *other)
{
    for (; *one && *one == *other; one++)
        other++;
    return rank(*one) - rank(*other);
}

static int by_path(const void *left, const void *right)
{
    return change_index_compare_paths(((const struct change *)left)->path,
                                      ((const struct change *)right)->path);
}

void change_index_sort(struct change_index *self)
{
    if (self->count)
        qsort(self->items, self->count, sizeof *self->items, by_path);
}

struct change *change_index_find(const struct change_index *self, const char *path)
{
    struct change key = {.path = (char *)path};
    return self->count ? bsearch(&key, self->items, self->count, sizeof key, by_path) : NULL;
}

bool change_index_is_pending(const struct change_index *self, const struct change *change)
{
    if (change->state == CHANGE_SETTLED || change->ignored || change->is_log)
        return false;
    if (change->kind == CHANGE_DELETION)
        return change->lower != FILE_VERSION_ABSENT;
    bool has_entries =
        change + 1 < self->items + self->count && path_within(change[1].path, change->path);
    return change->lower != FILE_VERSION_ABSENT || !has_entries;
}

void change_index_free(struct change_index *self)
{
    for (size_t i = 0; i < self->count; i++)
        free(self->items[i].path);
    free(self->items);
    *self = (struct change_index){0};
}
