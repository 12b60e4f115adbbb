#include "sandbox/workspace/stage.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/policy/state_dir.h"

#include <fcntl.h>

struct stage stage_open(const struct versions *versions)
{
    char *path = path_join(versions_folder(versions), "stage");
    AUTO_FREE char *upper = path_join(path, LAYER_UPPER);
    tree_remove(AT_FDCWD, path);
    path_make_folders(upper, 0700, ERROR_IGNORED);
    return (struct stage){path, open(upper, O_PATH | O_CLOEXEC)};
}

int stage_open_parent(const struct stage *self, const char *path, const char **name)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int above = *parent ? stage_open_parent(self, parent, name) : -1;
    if (*parent && (above < 0 || (mkdirat(above, *name, ACCESSPERMS) < 0 && errno != EEXIST)))
        return -1;
    return transfer_open_parent(self->upper, path, name);
}

void stage_flush(const struct stage *self, const struct publisher *publisher,
                 const struct change_index *conflicts, bool pins)
{
    struct scan scan = {.layer = self->path, .lower = held_lower(publisher->held), .pins = pins};
    AUTO_STRLIST mapped = {0};
    struct publisher staged = *publisher;
    struct error error;
    if (scan_open(&scan, &error) < 0) {
        status_report_add_problem(publisher->status, error.text);
        return;
    }
    /* They were made against the present state, whatever the dates of the links say. */
    for (size_t i = 0; i < scan.changes.count; i++) {
        struct change *change = &scan.changes.items[i];
        bool has_conflict = conflicts && change_index_find(conflicts, change->path);
        change->base = has_conflict ? FILE_VERSION_CONSTANT : change->lower;
    }
    staged.scan = &scan;
    staged.publishing = PUBLISH_ALL;
    staged.is_staged = true;
    staged.mapped = &mapped;
    publisher_flush(&staged);
    scan_close(&scan);
}

void stage_close(struct stage *self)
{
    tree_remove(AT_FDCWD, self->path);
    alloc_close_at(&self->upper);
    alloc_free_at(&self->path);
}
