#include "sandbox/layers/versions.h"

#include "common/fields.h"
#include "common/frame.h"
#include "common/os/path.h"
#include "common/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#define LOG "log"
#define CONTENTS "contents"
/* The first mark that the log has in full, once older records have been dropped. */
#define FIRST "first"
#define MAX_LOG_SIZE (128 * MIB)
/* What a file counts for at least. */
#define ENTRY_SIZE (4 * KIB)

#define FIELD(name) FIELD_OF(version_record, name)
static const struct field FIELDS[] = {
    FIELD(path),        FIELD(mark),        FIELD(before.stamp),   FIELD(before.mode),
    FIELD(before.size), FIELD(before.date), FIELD(before.is_real), FIELD(after.stamp),
    FIELD(after.mode),  FIELD(after.size),  FIELD(after.date),     FIELD(after.is_real),
    FIELD(is_append),   FIELD(origin),      {FIELD_END, 0}};

struct versions {
    char *folder;
    uint64_t room, since;
    int64_t growth;
    uint64_t used; /* UINT64_MAX until it has been counted */
    struct version_records begun;
};

struct versions *versions_new(const char *folder, uint64_t room, uint64_t since)
{
    struct versions *self = alloc_zeroed(sizeof *self);
    *self = (struct versions){alloc_string(folder), room, since, 0, UINT64_MAX, {0}};
    return self;
}

void versions_free_records(struct version_records *self)
{
    for (size_t i = 0; i < self->count; i++)
        free(self->items[i].path);
    free(self->items);
    *self = (struct version_records){0};
}

void versions_free(struct versions *self)
{
    if (!self)
        return;
    versions_free_records(&self->begun);
    free(self->folder);
    free(self);
}

const char *versions_folder(const struct versions *self)
{
    return self->folder;
}

static struct version_record *add(struct version_records *records, struct version_record record)
{
    record.order = records->count;
    records->items = alloc_grow(records->items, records->count, sizeof record);
    records->items[records->count] = record;
    return &records->items[records->count++];
}

static int by_path(const void *left, const void *right)
{
    const struct version_record *one = left;
    const struct version_record *other = right;
    int order = change_index_compare_paths(one->path, other->path);
    return order ? order : one->order < other->order ? -1 : 1;
}

static void sort(struct version_records *records)
{
    if (records->count)
        qsort(records->items, records->count, sizeof *records->items, by_path);
}

/* Contents */

char *versions_find_contents(const struct versions *self, uint64_t stamp)
{
    return alloc_format("%s/" CONTENTS "/%016" PRIx64, self->folder, stamp);
}

static int by_date(const void *left, const void *right)
{
    uint64_t one = ((const struct change *)left)->since;
    uint64_t other = ((const struct change *)right)->since;
    return one < other ? -1 : one > other;
}

/* The oldest go, and a quarter more than is needed, so that this is seldom done. */
static void keep_within_room(struct versions *self)
{
    AUTO_FREE char *path = alloc_format("%s/" CONTENTS, self->folder);
    AUTO_CLOSE int folder = open(path, O_PATH | O_CLOEXEC);
    AUTO_CHANGE_INDEX files = {0};
    AUTO_STRLIST names = path_list(folder, ".");
    self->used = 0;
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        transfer_stat(folder, names.items[i], &status);
        struct change *file = change_index_add_path(&files, names.items[i]);
        file->since = units_nanoseconds(status.st_ctim);
        self->used += file->upper = GREATER((uint64_t)status.st_size, ENTRY_SIZE);
    }
    if (self->used <= self->room || !files.count)
        return;
    qsort(files.items, files.count, sizeof *files.items, by_date);
    for (size_t i = 0; i + 1 < files.count && self->used > self->room - self->room / 4; i++)
        self->used -= unlinkat(folder, files.items[i].path, 0) == 0 ? files.items[i].upper : 0;
}

static int copy_from_other_disk(int parent, const char *name, const char *kept, mode_t mode)
{
    AUTO_SOURCE source = transfer_open_source(parent, name);
    AUTO_CLOSE int copy =
        source.file < 0 ? -1 : open(kept, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy >= 0 && fchmod(copy, mode & ACCESSPERMS) == 0 && transfer_fill(&source, copy) == 0)
        return 0;
    unlink(kept);
    return -1;
}

void versions_keep(struct versions *self, int root, const char *path)
{
    const char *name;
    AUTO_CLOSE int parent = self ? transfer_open_parent(root, path, &name) : -1;
    struct stat status;
    uint64_t stamp = parent < 0 ? FILE_VERSION_ABSENT : transfer_stat(parent, name, &status);
    /* One with a further name could still be changed. */
    if (!stamp || !(S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) || status.st_nlink != 1 ||
        (uint64_t)status.st_size > self->room)
        return;
    AUTO_FREE char *kept = versions_find_contents(self, stamp);
    AUTO_FREE char *folder = path_parent(kept);
    if (self->used == UINT64_MAX && path_make_folders(folder, 0700, ERROR_IGNORED) == 0)
        keep_within_room(self);
    if (linkat(parent, name, AT_FDCWD, kept, 0) < 0 &&
        (errno == EEXIST || copy_from_other_disk(parent, name, kept, status.st_mode) < 0))
        return;
    self->used += GREATER((uint64_t)status.st_size, ENTRY_SIZE);
    if (self->used > self->room)
        keep_within_room(self);
}

/* The log */

struct file_state versions_find_state(struct lower lower, const char *path)
{
    struct lower_entry entry = lower_find(lower, path);
    struct stat real;
    bool is_folder = S_ISDIR(entry.status.st_mode);
    return (struct file_state){
        is_folder ? FILE_VERSION_CONSTANT : entry.stamp, entry.status.st_mode,
        (uint64_t)entry.status.st_size, units_nanoseconds(entry.status.st_mtim),
        is_folder ? transfer_stat(lower.real, path, &real) && S_ISDIR(real.st_mode)
                  : entry.stamp && !entry.is_held};
}

static struct version_record *begin(struct versions *self, struct lower lower, const char *path)
{
    return add(&self->begun, (struct version_record){.path = alloc_string(path),
                                                     .before = versions_find_state(lower, path)});
}

struct version_record *versions_begin(struct versions *self, struct lower lower, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    if (self && *parent && !S_ISDIR(lower_find(lower, parent).status.st_mode))
        versions_begin(self, lower, parent);
    return self ? begin(self, lower, path) : NULL;
}

void versions_begin_within(struct versions *self, struct lower lower, const char *path)
{
    AUTO_LOWER folder = self ? lower_open_folder(lower, path) : LOWER_NONE;
    AUTO_STRLIST names = {0};
    lower_list(folder, &names);
    for (size_t i = 0; self && i < names.count; i++) {
        AUTO_FREE char *child = path_join(path, names.items[i]);
        if (S_ISDIR(begin(self, lower, child)->before.mode) && strlen(child) < PATH_MAX)
            versions_begin_within(self, lower, child);
    }
}

/* A log that is full, or cannot be written, starts anew. */
static void append_to_log(const struct versions *self, struct buffer *bytes, uint64_t mark)
{
    AUTO_FREE char *path = alloc_format("%s/" LOG, self->folder);
    path_make_folders(self->folder, 0700, ERROR_IGNORED);
    AUTO_CLOSE int log = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if ((uint64_t)lseek(log, 0, SEEK_END) + buffer_size(bytes) <= MAX_LOG_SIZE &&
        buffer_write(bytes, log) == 0)
        return;
    AUTO_FREE char *first = alloc_format("%s/" FIRST, self->folder);
    AUTO_FREE char *text = alloc_format("%" PRIu64, (mark & ~CHANGE_UPLOAD) + 1);
    unlink(path);
    path_write(first, 0600, slice_of(text), ERROR_IGNORED);
}

static int64_t count_size(const struct file_state *state)
{
    return state->stamp ? (int64_t)GREATER(state->size, ENTRY_SIZE) : 0;
}

int64_t versions_take_growth(struct versions *self)
{
    int64_t growth = self->growth;
    self->growth = 0;
    return growth;
}

bool versions_commit(struct versions *self, struct lower lower, uint64_t mark,
                     const struct change_index *origins)
{
    if (!self)
        return false;
    AUTO_BUFFER bytes = {0};
    AUTO_BUFFER part = {0};
    struct version_records *begun = &self->begun;
    sort(begun);
    for (size_t i = 0; i < begun->count; i++) {
        struct version_record *record = &begun->items[i];
        const struct change *origin = origins ? change_index_find(origins, record->path) : NULL;
        if (i && !strcmp(record->path, record[-1].path))
            continue;
        record->mark = mark;
        record->after = versions_find_state(lower, record->path);
        record->origin = origin ? origin->base : 0;
        if (record->after.stamp == record->before.stamp)
            continue;
        bool is_own = record->before.date + FILE_VERSION_DATE_LAG >= self->since;
        self->growth += count_size(&record->after) - (is_own ? count_size(&record->before) : 0);
        fields_encode(FIELDS, record, &part);
        frame_append_part(&bytes, buffer_slice(&part));
        buffer_clear(&part);
    }
    versions_free_records(begun);
    bool any = buffer_size(&bytes);
    if (any && mark != CHANGE_NO_UNDO)
        append_to_log(self, &bytes, mark);
    return any;
}

uint64_t versions_load(const struct versions *self, bool with_uploads,
                       struct version_records *records)
{
    AUTO_FREE char *path = alloc_format("%s/" LOG, self->folder);
    AUTO_BUFFER bytes = {0};
    path_read(path, MAX_LOG_SIZE, &bytes, ERROR_IGNORED);
    struct slice rest = buffer_slice(&bytes);
    struct slice part;
    for (struct version_record record = {0};
         frame_take_part(&rest, &part) && fields_decode(FIELDS, &record, part);) {
        bool is_wanted = with_uploads || !(record.mark & CHANGE_UPLOAD);
        record.mark &= ~CHANGE_UPLOAD;
        if (is_wanted)
            add(records, record);
        else
            free(record.path);
    }
    sort(records);
    AUTO_FREE char *first = alloc_format("%s/" FIRST, self->folder);
    AUTO_FREE char *text = path_read_setting(AT_FDCWD, first);
    return strtoull(text, NULL, 10);
}

static int is_of_path(const void *path, const void *record)
{
    return change_index_compare_paths(path, ((const struct version_record *)record)->path);
}

const struct version_record *versions_find_first(const struct version_records *records,
                                                 const char *path)
{
    const struct version_record *found =
        records->count ? bsearch(path, records->items, records->count, sizeof *found, is_of_path)
                       : NULL;
    while (found && found > records->items && !strcmp(found[-1].path, path))
        found--;
    return found;
}
