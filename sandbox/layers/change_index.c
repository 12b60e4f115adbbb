#include "sandbox/layers/change_index.h"

#include "common/fields.h"
#include "common/frame.h"
#include "common/os/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The file is this line, and then each change as a part. */
#define TITLE "redoubt ledger "
#define VERSION "2"
#define MAX_SIZE (1024 * MIB)

static const struct field FIELDS[] = {
    {FIELD_STRING, offsetof(struct change, path)},
    {FIELD_NUMBER, offsetof(struct change, kind)},
    {FIELD_NUMBER, offsetof(struct change, state)},
    {FIELD_NUMBER, offsetof(struct change, upper)},
    {FIELD_NUMBER, offsetof(struct change, base)},
    {FIELD_NUMBER, offsetof(struct change, since)},
    {FIELD_NUMBER, offsetof(struct change, flags)},
    {FIELD_NUMBER, offsetof(struct change, digest)},
    {FIELD_END, 0},
};

/* Version 1 lacks the last two fields. */
static bool decode(struct change *change, struct slice part, bool is_first_version)
{
    AUTO_BUFFER struct buffer whole = {0};
    if (!is_first_version)
        return fields_decode(FIELDS, change, part);
    buffer_append(&whole, part);
    frame_append_part(&whole, SLICE(""));
    frame_append_part(&whole, SLICE(""));
    return fields_decode(FIELDS, change, buffer_slice(&whole));
}

int change_index_load(struct change_index *index, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer contents = {0};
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
        change_index_add(index, change);
    return 0;
}

int change_index_save(const struct change_index *index, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer contents = {0};
    AUTO_BUFFER struct buffer part = {0};
    buffer_append(&contents, SLICE(TITLE VERSION "\n"));
    for (size_t i = 0; i < index->count; i++) {
        fields_encode(FIELDS, &index->items[i], &part);
        frame_append_part(&contents, buffer_slice(&part));
        buffer_clear(&part);
    }
    return path_replace(path, 0600, buffer_slice(&contents), error);
}

struct change *change_index_add(struct change_index *index, struct change change)
{
    index->items = alloc_grow(index->items, index->count, sizeof change);
    index->items[index->count] = change;
    return &index->items[index->count++];
}

struct change *change_index_add_path(struct change_index *index, const char *path)
{
    return change_index_add(index, (struct change){.path = alloc_string(path)});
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

void change_index_sort(struct change_index *index)
{
    if (index->count)
        qsort(index->items, index->count, sizeof *index->items, by_path);
}

struct change *change_index_find(const struct change_index *sorted, const char *path)
{
    struct change key = {.path = (char *)path};
    return sorted->count ? bsearch(&key, sorted->items, sorted->count, sizeof key, by_path) : NULL;
}

bool change_index_is_pending(const struct change_index *sorted, const struct change *change)
{
    if (change->state == CHANGE_SETTLED || change->ignored || change->is_log)
        return false;
    if (change->kind == CHANGE_DELETION)
        return change->lower != FILE_VERSION_ABSENT;
    bool has_entries =
        change + 1 < sorted->items + sorted->count && path_within(change[1].path, change->path);
    return change->lower != FILE_VERSION_ABSENT || !has_entries;
}

void change_index_free(struct change_index *index)
{
    for (size_t i = 0; i < index->count; i++)
        free(index->items[i].path);
    free(index->items);
    *index = (struct change_index){0};
}
