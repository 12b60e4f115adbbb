#include "sandbox/workspace/publisher.h"

#include "common/os/path.h"
#include "sandbox/layers/attributes.h"
#include "sandbox/layers/datafiles.h"
#include "sandbox/policy/masked_paths.h"
#include "sandbox/workspace/change_filter.h"
#include "sandbox/workspace/html_files.h"
#include "sandbox/workspace/real_folder.h"

#include <fcntl.h>

#define EXECUTABLE (S_IXUSR | S_IXGRP | S_IXOTH)

/* A fresh change, or one that was held earlier in the same dataset. */
struct item {
    struct sifted_change found;
    struct change change; /* a copy, since the held change index is rebuilt on the way */
    bool is_fresh, is_finished, has_conflict;
    char *dataset;
    struct stat real;
    enum { WAY_HOLD, WAY_PUBLISH, WAY_DONE, WAY_FAILED } way;
};

struct flush {
    const struct publisher *publisher;
    struct held *held;
    struct real_folder real;
    const char *start; /* the working folder, from the project */
    struct item *items;
    size_t count;
};

#define FOR_EACH_ITEM(self)                                                                        \
    for (struct item *item = (self)->items; item < (self)->items + (self)->count; item++)

static int root_of(const struct flush *self, const struct item *item)
{
    return item->is_fresh ? self->publisher->scan->upper : self->held->scan.upper;
}

static void fail(const struct flush *self, const struct item *item, const char *place)
{
    struct error error;
    error_errno(&error, "cannot write %.200s to %s", item->change.path, place);
    status_report_add_problem(self->publisher->status, error.text);
}

/* Gathering */

/* A folder that takes the place of something held is held at once, since its entries need it. */
static void remake_folders(struct flush *self, const struct sifted *sifted)
{
    struct held *held = self->held;
    AUTO_STRLIST remade = {0};
    for (size_t i = 0; i < sifted->count; i++) {
        const struct change *change = sifted->items[i].change;
        struct stat old;
        if (change->kind == CHANGE_FOLDER && transfer_stat(held->scan.upper, change->path, &old) &&
            !S_ISDIR(old.st_mode) &&
            held_add_folder(held, self->publisher->scan->upper, change->path) == 0)
            strlist_add(&remade, change->path);
    }
    held_update(held);
    const struct change *end = held->scan.changes.items + held->scan.changes.count;
    for (size_t i = 0; i < remade.count; i++) {
        struct change *folder = change_index_find(&held->scan.changes, remade.items[i]);
        for (struct change *each = folder;
             each && each < end && path_within(each->path, folder->path); each++)
            each->flags |= each == folder ? CHANGE_REMADE : CHANGE_FINISHED;
    }
}

/* The outermost. The caller frees it. */
static char *find_remade(const struct flush *self, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    char *ancestor = *parent ? find_remade(self, parent) : NULL;
    if (ancestor || !*parent)
        return ancestor;
    const struct change *own = change_index_find(&self->publisher->scan->changes, parent);
    const struct change *held = change_index_find(&self->held->scan.changes, parent);
    return (own && own->opaque) || (held && (held->flags & CHANGE_REMADE)) ? alloc_string(parent)
                                                                           : NULL;
}

static char *find_dataset(const struct flush *self, const char *path)
{
    AUTO_FREE char *remade = find_remade(self, path);
    return datafiles_find_dataset(path, remade, self->start);
}

static struct item *add_item(struct flush *self, const struct change *change)
{
    self->items = alloc_grow(self->items, self->count, sizeof *self->items);
    struct item *item = &self->items[self->count++];
    *item = (struct item){.change = *change, .dataset = find_dataset(self, change->path)};
    item->change.path = alloc_string(change->path);
    transfer_stat(self->held->scan.lower.real, change->path, &item->real);
    return item;
}

/* Whether the real version is one that the sandbox has not seen. */
static bool has_conflict(struct flush *self, const struct item *item)
{
    const struct change *change = &item->change;
    const struct change *held = change_index_find(&self->held->scan.changes, change->path);
    if (!item->real.st_mode)
        return false;
    if (held && (held->kind != CHANGE_FOLDER || !S_ISDIR(item->real.st_mode)))
        return held->base != held->lower;
    /* The user has put it into a folder that the sandbox had deleted. */
    if (!change->lower)
        return true;
    return change->base != change->lower &&
           !(self->real.published.state &&
             published_find(&self->real.published, change->path, change->lower) == ORIGIN_APPLIED);
}

static void add_fresh(struct flush *self, const struct sifted_change *found)
{
    enum publishing publishing = self->publisher->publishing;
    struct item *item = add_item(self, found->change);
    item->found = *found;
    item->is_fresh = true;
    item->has_conflict = has_conflict(self, item);
    item->is_finished =
        publishing == PUBLISH_ALL ||
        (publishing == PUBLISH_CLOSED && (found->is_closed || item->change.kind != CHANGE_FILE));
}

static bool is_superseded(const struct flush *self, const char *path)
{
    const struct change *own = change_index_find(&self->publisher->scan->changes, path);
    AUTO_FREE char *parent = path_parent(path);
    if (own)
        return own->state == CHANGE_FRESH && own->kind != CHANGE_FOLDER;
    return *parent && is_superseded(self, parent);
}

static void add_held_of_same_datasets(struct flush *self)
{
    AUTO_CHANGE_INDEX datasets = {0};
    FOR_EACH_ITEM (self)
        if (item->dataset)
            change_index_add_path(&datasets, item->dataset);
    change_index_sort(&datasets);
    const struct change_index *changes = &self->held->scan.changes;
    for (size_t i = 0; datasets.count && i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        AUTO_FREE char *dataset =
            change->kind != CHANGE_FOLDER && change_index_is_pending(changes, change)
                ? find_dataset(self, change->path)
                : NULL;
        if (!dataset || !change_index_find(&datasets, dataset) || is_superseded(self, change->path))
            continue;
        struct item *item = add_item(self, change);
        item->is_finished = change->flags & CHANGE_FINISHED;
        item->has_conflict = change->base != change->lower;
    }
}

/* Deciding */

static bool is_data_file(const struct flush *self, const struct item *item)
{
    const struct spec *spec = self->publisher->spec;
    const struct change *change = &item->change;
    AUTO_FREE char *path = path_join(spec->project, change->path);
    /* On some file systems each file has them, and so has its copy. */
    mode_t own_bits = change->upper_mode & EXECUTABLE & ~item->real.st_mode;
    enum markup_type type;
    bool with_pages =
        spec->active_output == ACTIVE_OUTPUT_ALLOW ||
        (spec->active_output == ACTIVE_OUTPUT_ISOLATE && datafiles_is_page(change->path, &type));
    return !own_bits && (!change->shared || self->publisher->is_staged) &&
           datafiles_include(change->path, with_pages) && !masked_paths_covers(spec, path);
}

static bool may_publish(struct flush *self, const struct item *item)
{
    const struct change *change = &item->change;
    bool is_file = change->kind == CHANGE_FILE;
    if (!is_file && !item->real.st_mode)
        return change->kind == CHANGE_DELETION || change->kind == CHANGE_FOLDER;
    if (change->kind == CHANGE_FOLDER && S_ISDIR(item->real.st_mode))
        return true;
    if (!self->real.published.state || !item->is_finished || item->has_conflict ||
        change->kind == CHANGE_LINK || change->kind == CHANGE_SPECIAL ||
        (is_file && !is_data_file(self, item)))
        return false;
    /* A cell that has died may have replaced only half of a dataset. */
    if (self->publisher->publishing != PUBLISH_ALL &&
        (!item->is_fresh || !is_file || (item->real.st_mode && datafiles_is_part(change->path))))
        return false;
    return real_folder_is_ours(&self->real, change->path);
}

static bool blocks_dataset(const struct flush *self, const struct item *item)
{
    if (!item->dataset || item->way != WAY_HOLD)
        return false;
    AUTO_FREE char *remade = find_remade(self, item->change.path);
    return datafiles_is_part(item->change.path) ||
           (item->real.st_mode && (remade || item->change.kind == CHANGE_DELETION));
}

static void decide(struct flush *self)
{
    AUTO_CHANGE_INDEX blocked = {0};
    FOR_EACH_ITEM (self) {
        item->way = item->found.is_as_real || may_publish(self, item) ? WAY_PUBLISH : WAY_HOLD;
        if (blocks_dataset(self, item))
            change_index_add_path(&blocked, item->dataset);
    }
    change_index_sort(&blocked);
    FOR_EACH_ITEM (self)
        if (item->dataset && !item->found.is_as_real &&
            change_index_find(&blocked, item->dataset) &&
            (item->change.kind == CHANGE_FILE || item->real.st_mode))
            item->way = WAY_HOLD;
}

/* Publishing */

static bool is_log_of_duckdb(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return suffix && !strcmp(suffix, DATAFILES_LOG);
}

/* All that is old goes before any that is new comes, but a database is replaced at a stroke. */
static bool goes_first(const struct item *item)
{
    const struct change *change = &item->change;
    if (item->found.is_as_real || item->found.is_append || !item->real.st_mode)
        return false;
    if (change->kind != CHANGE_FILE)
        return change->kind == CHANGE_DELETION || !S_ISDIR(item->real.st_mode);
    return S_ISDIR(item->real.st_mode) || is_log_of_duckdb(change->path) ||
           (datafiles_is_part(change->path) && strcmp(item->dataset, change->path) != 0);
}

/* These mean that the real folder has something else there, or on the way. */
static void give_up_publishing(const struct flush *self, struct item *item)
{
    if (errno != ESTALE && errno != ENOTDIR && errno != ENOTEMPTY && errno != EAGAIN)
        fail(self, item, "the real folder");
    item->way = WAY_HOLD;
}

static void publish(struct flush *self, struct item *item)
{
    const struct change *change = &item->change;
    bool is_file = change->kind == CHANGE_FILE && !item->found.is_as_real;
    if (change->kind == CHANGE_FOLDER)
        return;
    if (is_file && self->publisher->spec) {
        mode_t mode =
            (change->upper_mode & DEFFILEMODE & ~(mode_t)self->publisher->spec->umask) | S_IRUSR;
        AUTO_SOURCE source = transfer_open_source(root_of(self, item), change->path);
        if (!html_files_admit(self->publisher->spec, change->path, &source)) {
            item->way = WAY_HOLD;
            return;
        }
        /* A page is written whole, since only the whole has been checked. */
        enum markup_type type;
        if (real_folder_put(&self->real, root_of(self, item), change, &source, mode,
                            item->found.is_append && !datafiles_is_page(change->path, &type)) < 0) {
            give_up_publishing(self, item);
            return;
        }
    }
    if (change->kind == CHANGE_FILE && self->publisher->spec && self->real.published.state &&
        (is_file || item->is_fresh))
        status_report_add_published(self->publisher->status, self->publisher->spec, change->path);
    if (change->kind == CHANGE_DELETION && self->publisher->spec && S_ISREG(item->real.st_mode))
        status_report_add_removed(self->publisher->status, self->publisher->spec, change->path);
    held_remove(self->held, change->path);
    struct stat real;
    transfer_stat(self->held->scan.lower.real, change->path, &real);
    item->way = WAY_DONE;
    if (is_file && item->is_fresh && transfer_is_foreign(&real)) {
        AUTO_SOURCE source = transfer_open_source(root_of(self, item), change->path);
        held_add(self->held, root_of(self, item), change, &source);
    }
}

/* Holding */

static int append_to_held(struct flush *self, const struct item *item, int file)
{
    struct change target = item->change;
    struct version_record *record =
        versions_begin(self->held->versions, held_lower(self->held), target.path);
    if (transfer_append(self->held->scan.upper, &target, file) < 0)
        return -1;
    if (record)
        record->is_append = true;
    self->held->is_touched = true;
    return 0;
}

static int hold_file(struct flush *self, struct item *item)
{
    const struct publisher *publisher = self->publisher;
    struct change *change = &item->change;
    AUTO_SOURCE source = transfer_open_source(root_of(self, item), change->path);
    if (item->found.is_linked && !sqlite_is_database(&source)) {
        struct version_record *record =
            versions_begin(self->held->versions, held_lower(self->held), change->path);
        if (record)
            record->before.stamp = FILE_VERSION_UNKNOWN;
        self->held->is_touched = true;
        return 0;
    }
    if (item->found.is_append && append_to_held(self, item, source.file) == 0)
        return 0;
    item->found.is_linked =
        !publisher->is_staged && !sqlite_is_database(&source) &&
        (source.file < 0 || publisher->is_last || change->size >= HELD_LINK_SIZE);
    return held_add(self->held, root_of(self, item), change,
                    item->found.is_linked ? NULL : &source);
}

static int hold(struct flush *self, struct item *item)
{
    const char *path = item->change.path;
    struct lower lower = held_lower(self->held);
    struct lower_entry entry = lower_find(lower, path);
    if (entry.is_held && entry.stamp && item->change.kind == CHANGE_FILE &&
        !item->found.is_linked && item->change.base != item->change.lower &&
        !self->held->is_scratch) {
        AUTO_FREE char *text = alloc_format(
            "%.200s was written by another kernel at the same time, and is now this one's version",
            path);
        status_report_add_problem(self->publisher->status, text);
    }
    switch (item->change.kind) {
    case CHANGE_FILE:
        return hold_file(self, item);
    case CHANGE_DELETION:
        return held_add_deletion(self->held, root_of(self, item), path);
    case CHANGE_FOLDER:
        return S_ISDIR(entry.status.st_mode)
                   ? 0
                   : held_add_folder(self->held, root_of(self, item), path);
    default:
        return held_add(self->held, root_of(self, item), &item->change, NULL);
    }
}

static void try_to_hold(struct flush *self, struct item *item)
{
    if (!item->is_fresh || hold(self, item) == 0)
        return;
    if (errno != EAGAIN)
        fail(self, item, "the held changes");
    item->way = WAY_FAILED;
}

static void act(struct flush *self)
{
    FOR_EACH_ITEM (self)
        if (item->way == WAY_PUBLISH && goes_first(item) &&
            real_folder_remove(&self->real, item->change.path) < 0)
            give_up_publishing(self, item);
    FOR_EACH_ITEM (self) {
        if (item->way == WAY_PUBLISH)
            publish(self, item);
        if (item->way == WAY_HOLD)
            try_to_hold(self, item);
    }
    /* A new folder is held only if no file has brought it into the real one. */
    FOR_EACH_ITEM (self)
        if (item->way == WAY_PUBLISH)
            try_to_hold(self, item);
}

/* Concluding */

static void note_remade(struct flush *self, const struct item *item)
{
    AUTO_FREE char *path = find_remade(self, item->change.path);
    struct change *folder = path ? change_index_find(&self->held->scan.changes, path) : NULL;
    if (folder && item->real.st_mode)
        folder->flags |= CHANGE_REMADE;
}

static void note_held(struct flush *self, const struct item *item, struct change *held)
{
    struct scan *scan = &self->held->scan;
    scan->altered = true;
    if (item->way == WAY_DONE) {
        scan_resolve(scan, held);
        return;
    }
    if (self->held->is_scratch || held->kind != item->change.kind ||
        held->lower == FILE_VERSION_CONSTANT)
        return;
    held->flags = item->is_finished ? held->flags | CHANGE_FINISHED
                                    : held->flags & ~(uint64_t)CHANGE_FINISHED;
    if (item->has_conflict && held->base == held->lower)
        held->base = FILE_VERSION_UNKNOWN;
    else if (!item->has_conflict && item->change.lower == held->lower)
        held->base = held->lower;
    AUTO_SOURCE real = transfer_open_source(scan->lower.real, held->path);
    if (real.wal >= 0 && !held->digest && held->base == held->lower)
        held->digest = sqlite_digest(&real);
    note_remade(self, item);
    if (self->publisher->spec)
        status_report_add_held(self->publisher->status, self->publisher->spec, &scan->changes,
                               held);
}

static void settle(const struct flush *self, const struct item *item)
{
    struct scan *scan = self->publisher->scan;
    struct change *own = item->found.change;
    struct lower_entry lower = lower_find(scan->lower, own->path);
    own->lower_mode = lower.status.st_mode;
    own->lower = S_ISDIR(own->lower_mode) ? FILE_VERSION_CONSTANT : lower.stamp;
    own->implied = false;
    own->flags = 0;
    if (item->way == WAY_HOLD && item->found.is_linked) {
        own->upper = file_version_of(&lower.status);
        own->flags = CHANGE_LINKED;
        own->digest = (uint64_t)lower.status.st_size + (uint64_t)attribute_of(&lower.status).date;
    }
    scan_resolve(scan, own);
}

static bool conclude(struct flush *self)
{
    bool is_whole = true;
    held_update(self->held);
    FOR_EACH_ITEM (self) {
        struct change *held = change_index_find(&self->held->scan.changes, item->change.path);
        is_whole &= item->way != WAY_FAILED;
        if (!item->is_fresh || item->way == WAY_FAILED)
            continue;
        if (held)
            note_held(self, item, held);
        settle(self, item);
    }
    return is_whole;
}

/* A remade folder is no longer special once nothing of the real one's is held in it. */
static void forget_remade(struct held *held)
{
    struct change_index *changes = &held->scan.changes;
    struct change *end = changes->items + changes->count;
    for (struct change *folder = changes->items; folder < end; folder++) {
        bool matters = false;
        for (const struct change *each = folder + 1;
             (folder->flags & CHANGE_REMADE) && !matters && each < end &&
             path_within(each->path, folder->path);
             each++)
            matters = each->lower && change_index_is_pending(changes, each);
        if (!matters)
            folder->flags &= ~(uint64_t)CHANGE_REMADE;
    }
}

bool publisher_flush(const struct publisher *publisher)
{
    const struct spec *spec = publisher->spec;
    struct held *held = publisher->held;
    struct sifted sifted = change_filter_list_changes(publisher->scan, spec, publisher->mapped);
    AUTO_FREE struct sifted_change *found = sifted.items;
    if (!sifted.count)
        return true;
    struct flush self = {publisher,
                         held,
                         {held,
                          {.state = spec && !held->is_scratch ? spec->project_state : NULL,
                           .real = held->scan.lower.real}},
                         spec ? path_beneath(spec->folder, spec->project) : "",
                         NULL,
                         0};
    held->scan.horizon = publisher->scan->horizon;
    scan_set_horizon(held->scan.layer, held->scan.horizon);
    forget_remade(held);
    remake_folders(&self, &sifted);
    for (size_t i = 0; i < sifted.count; i++)
        add_fresh(&self, &found[i]);
    add_held_of_same_datasets(&self);
    decide(&self);
    act(&self);
    bool is_whole = conclude(&self);
    struct error error;
    if (published_close(&self.real.published, &error) < 0)
        status_report_add_problem(publisher->status, error.text);
    FOR_EACH_ITEM (&self) {
        free(item->change.path);
        free(item->dataset);
    }
    free(self.items);
    return is_whole;
}
