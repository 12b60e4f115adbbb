#include "sandbox/workspace/databases.h"

#include "sandbox/workspace/copy_up.h"

#include <fcntl.h>
#include <unistd.h>

/* From https://www.sqlite.org/walformat.html and fileformat2.html. */
#define INDEX_HEADER_SIZE 96
#define INDEX_LOCKS ((struct flock){.l_type = F_WRLCK, .l_start = 120, .l_len = 8})
#define DATABASE_LOCKS ((struct flock){.l_type = F_WRLCK, .l_start = 0x40000000, .l_len = 512})

/* After the database, in the order of SQLITE_LOGS. */
enum member { DATABASE, WAL, INDEX, JOURNAL, MEMBERS };

struct database {
    struct scan *scan;
    struct change *members[MEMBERS]; /* NULL for those that the layer lacks */
};

static bool is_file(const struct change *change)
{
    return change && change->kind == CHANGE_FILE;
}

/* The index only holds locks, and what can be worked out again. */
static bool is_outdated(const struct database *self)
{
    bool outdated = false;
    for (enum member i = 0; i < MEMBERS; i++) {
        const struct change *member = self->members[i];
        if (member && i != INDEX && member->state == CHANGE_FRESH)
            return false;
        outdated |= member && (self->members[DATABASE] ? i == DATABASE : i != INDEX) &&
                    member->base != member->lower;
    }
    return outdated;
}

static bool is_open(const struct database *self)
{
    for (enum member i = 0; i < MEMBERS; i++)
        if (is_file(self->members[i]) &&
            transfer_is_open(self->scan->upper, self->members[i]->path))
            return true;
    return false;
}

/* Locks belong to the overlay's own inodes. */
static bool is_in_transaction(const struct database *self, const struct overlay *overlay)
{
    bool has_index = is_file(self->members[INDEX]);
    const struct change *locked = self->members[has_index ? INDEX : DATABASE];
    int root = overlay->root < 0 ? self->scan->upper : overlay->root;
    AUTO_CLOSE int file = locked ? transfer_open(root, locked->path, O_RDONLY) : -1;
    struct flock lock = has_index ? INDEX_LOCKS : DATABASE_LOCKS;
    return file >= 0 && fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static void restamp(struct scan *scan, struct change *change, int file)
{
    struct stat status;
    if (fstat(file, &status) == 0)
        change->upper = file_version_of(&status);
    scan_resolve(scan, change);
}

/* A connection that finds the index's header empty reads the log anew, and drops its cache. */
static void update_logs(const struct database *self, const struct spec *spec)
{
    static const char zeroes[INDEX_HEADER_SIZE];
    struct scan *scan = self->scan;
    struct change *wal = self->members[WAL];
    struct change *index = self->members[INDEX];
    if (is_file(wal) && !copy_up_update(scan, spec, wal)) {
        AUTO_CLOSE int file = transfer_open(scan->upper, wal->path, O_WRONLY | O_TRUNC);
        restamp(scan, wal, file);
    }
    AUTO_CLOSE int file = is_file(index) ? transfer_open(scan->upper, index->path, O_WRONLY) : -1;
    if (file >= 0 && pwrite(file, zeroes, sizeof zeroes, 0) == sizeof zeroes)
        restamp(scan, index, file);
}

/* The host may move its log into the database between the two copies. */
static void update(const struct database *self, const struct spec *spec)
{
    struct change *database = self->members[DATABASE];
    for (int tries = 3; tries--;) {
        struct stat before = {0};
        struct stat after = {0};
        AUTO_SOURCE lower = database ? lower_open_source(self->scan->lower, database->path)
                                     : (struct source){-1, -1, -1};
        fstat(lower.file, &before);
        if (database && !copy_up_update(self->scan, spec, database))
            continue;
        update_logs(self, spec);
        fstat(lower.file, &after);
        if (file_version_of(&before) == file_version_of(&after))
            return;
    }
    if (database)
        database->base = FILE_VERSION_UNKNOWN;
}

bool databases_follow(struct scan *scan, const struct spec *spec, const struct overlay *overlay,
                      const struct change *change, struct strlist *evicted)
{
    AUTO_FREE char *path =
        change->is_log ? sqlite_find_database(change->path) : alloc_string(change->path);
    struct database self = {scan, {change_index_find(&scan->changes, path)}};
    const struct change *first = self.members[DATABASE];
    bool has_logs = false;
    for (enum member i = WAL; i < MEMBERS; i++) {
        AUTO_FREE char *log = alloc_format("%s%s", path, SQLITE_LOGS[i - WAL]);
        struct change *member = change_index_find(&scan->changes, log);
        self.members[i] = member && member->is_log ? member : NULL;
        has_logs |= self.members[i] != NULL;
        first = first ? first : self.members[i];
    }
    if (!has_logs &&
        (!is_file(change) || change->base == change->lower || !is_in_transaction(&self, overlay)))
        return false;
    if (change != first || !is_outdated(&self) || is_in_transaction(&self, overlay))
        return true;
    if (is_open(&self)) {
        update(&self, spec);
        return true;
    }
    for (enum member i = 0; i < MEMBERS; i++) {
        if (!self.members[i])
            continue;
        scan_evict(scan, self.members[i]);
        strlist_add(evicted, self.members[i]->path);
    }
    return true;
}
