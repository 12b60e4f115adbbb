#include "sandbox/layers/published.h"

#include "common/os/path.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define SHARDS "publications"
/* Format 1 has all in this one change index. */
#define SINGLE "published"

static char *find_shard_path(const char *state, size_t number)
{
    return alloc_format("%s/" SHARDS "/%02zx", state, number);
}

/* FNV-1a. It is part of the format. */
static size_t find_number(const char *path)
{
    uint32_t hash = 2166136261U;
    for (; *path; path++)
        hash = (hash ^ (unsigned char)*path) * 16777619U;
    return (hash >> 16) % PUBLISHED_SHARDS;
}

static void load(struct published *self, struct change_index *index, const char *path)
{
    self->has_failed |= change_index_load(index, path, &self->failure) < 0;
}

static struct shard *load_shard(struct published *self, size_t number)
{
    struct shard *shard = &self->shards[number];
    AUTO_FREE char *path = shard->is_loaded ? NULL : find_shard_path(self->state, number);
    if (path)
        load(self, &shard->sorted, path);
    shard->is_loaded = true;
    return shard;
}

/* What is known of a path already stays. */
static void import_file(struct published *self, const char *file, const char *prefix)
{
    AUTO_CHANGE_INDEX found = {0};
    load(self, &found, file);
    for (size_t i = 0; i < found.count; i++) {
        struct change change = found.items[i];
        change.path = path_join(prefix, change.path);
        struct shard *shard = load_shard(self, find_number(change.path));
        if (change_index_find(&shard->sorted, change.path))
            alloc_free_at(&change.path);
        else
            change_index_add(&shard->added, change);
    }
}

static bool is_gone(const struct published *self, const char *path)
{
    return faccessat(self->real, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
}

static void save_shard(struct published *self, size_t number)
{
    struct shard *shard = &self->shards[number];
    struct change_index *all = &shard->added;
    change_index_sort(all);
    size_t added = all->count;
    for (size_t i = 0; i < shard->sorted.count; i++) {
        struct change kept = shard->sorted.items[i];
        if (change_index_find(&(struct change_index){all->items, added}, kept.path) ||
            is_gone(self, kept.path))
            continue;
        kept.path = alloc_string(kept.path);
        change_index_add(all, kept);
    }
    change_index_sort(all);
    AUTO_FREE char *path = find_shard_path(self->state, number);
    AUTO_FREE char *folder = path_parent(path);
    self->has_failed = self->has_failed || path_make_folders(folder, 0700, &self->failure) < 0 ||
                       change_index_save(all, path, &self->failure) < 0;
    change_index_free(&shard->sorted);
    *shard = (struct shard){*all, {0}, true};
}

static void save(struct published *self)
{
    for (size_t i = 0; i < PUBLISHED_SHARDS; i++)
        if (self->shards[i].added.count)
            save_shard(self, i);
}

static void open_once(struct published *self)
{
    if (self->is_open)
        return;
    self->is_open = true;
    self->lock = path_lock(AT_FDCWD, self->state, LOCK_EX);
    AUTO_FREE char *single = alloc_format("%s/" SINGLE, self->state);
    if (access(single, F_OK) < 0)
        return;
    import_file(self, single, "");
    save(self);
    if (!self->has_failed)
        unlink(single);
}

enum origin published_find(struct published *self, const char *path, uint64_t stamp)
{
    open_once(self);
    const struct change *found =
        change_index_find(&load_shard(self, find_number(path))->sorted, path);
    if (!found || found->base != stamp || self->has_failed)
        return ORIGIN_USER;
    return found->state == CHANGE_HELD ? ORIGIN_APPLIED : ORIGIN_PUBLISHED;
}

void published_add(struct published *self, const char *path, uint64_t stamp, enum origin origin)
{
    open_once(self);
    struct change *change =
        change_index_add_path(&load_shard(self, find_number(path))->added, path);
    change->base = stamp;
    change->state = origin == ORIGIN_APPLIED ? CHANGE_HELD : CHANGE_FRESH;
}

void published_import(struct published *self, const char *state, const char *prefix)
{
    open_once(self);
    for (size_t i = 0; i < PUBLISHED_SHARDS; i++) {
        AUTO_FREE char *path = find_shard_path(state, i);
        import_file(self, path, prefix);
    }
    AUTO_FREE char *single = alloc_format("%s/" SINGLE, state);
    import_file(self, single, prefix);
}

int published_close(struct published *self, struct error *error)
{
    if (!self->is_open)
        return 0;
    save(self);
    for (size_t i = 0; i < PUBLISHED_SHARDS; i++)
        change_index_free(&self->shards[i].sorted);
    alloc_close_at(&self->lock);
    return self->has_failed ? error_set(error, "%s", self->failure.text) : 0;
}
