#include "sandbox/launcher/view_table.h"

#include "common/digest.h"
#include "common/os/path.h"
#include "sandbox/mounts/made_files.h"
#include "sandbox/policy/state_dir.h"

#include <unistd.h>

#define WHITEOUTS VIEW_FOLDER "/whiteouts"
#define NAME_BYTES 16

struct maker {
    const struct spec *spec;
    const struct mount_plan *plan;
    bool overlaid;
    struct strlist *table;
    struct error *error;
    bool has_failed;
};

static void begin_row(struct maker *self, const char *target, enum view_kind kind)
{
    STRLIST_ADD(self->table, target, (char[]){(char)kind, '\0'});
}

static void add_layer(struct maker *self, const char *mark, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    strlist_adopt(self->table, alloc_format("%s%s", mark, path));
}

/* One in the session's folder, by a name that stands for `key`. The caller frees it. */
static char *name_part(const struct maker *self, const char *folder, const char *kind,
                       const char *key)
{
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "%s/%s/%s-", self->spec->session_dir, folder, kind);
    digest_append(&path, slice_of(key), NAME_BYTES);
    return slice_copy(buffer_slice(&path));
}

static void add_transient(struct maker *self, const char *target)
{
    AUTO_FREE char *path = name_part(self, SESSION_DIR_TRANSIENT, "layer", target);
    self->has_failed |= path_make_folders(path, 0755, self->error) < 0;
    add_layer(self, VIEW_OWN, path, "");
}

static void add_text(struct maker *self, const char *target, const char *text)
{
    AUTO_FREE char *path = name_part(self, VIEW_FOLDER, "text", text);
    self->has_failed |=
        access(path, F_OK) < 0 && path_write(path, 0444, slice_of(text), self->error) < 0;
    begin_row(self, target, VIEW_READ);
    add_layer(self, VIEW_OTHER, path, "");
}

static void add_link(struct maker *self, const struct mount_entry *entry)
{
    AUTO_FREE char *path = name_part(self, VIEW_FOLDER, "link", entry->source);
    if (symlink(entry->source, path) < 0 && errno != EEXIST)
        self->has_failed = error_errno(self->error, "cannot create %s", path);
    begin_row(self, entry->target, VIEW_READ);
    add_layer(self, VIEW_OTHER, path, "");
}

static bool hides_folder(const struct mount_plan *plan, const char *target)
{
    const struct mount_entry *holder = mount_plan_find_holder(plan, target);
    AUTO_FREE char *real =
        holder ? path_join(holder->source, path_beneath(target, holder->target)) : NULL;
    struct stat status;
    return !real || lstat(real, &status) < 0 || S_ISDIR(status.st_mode);
}

static void add_project(struct maker *self, const struct mount_entry *entry)
{
    const struct spec *spec = self->spec;
    begin_row(self, entry->target, spec->files == FILES_RO ? VIEW_READ : VIEW_WRITE);
    if (self->overlaid)
        add_transient(self, entry->target);
    add_layer(self, spec->files == FILES_RO ? VIEW_OTHER : VIEW_OWN, spec->layer, LAYER_UPPER);
    if (*spec->held)
        add_layer(self, VIEW_OTHER, spec->held, LAYER_UPPER);
    add_layer(self, VIEW_OTHER, spec->session_dir, WHITEOUTS);
    add_layer(self, VIEW_OTHER, entry->source, "");
}

static void add_writable(struct maker *self, const struct mount_entry *entry)
{
    bool is_borrowed = entry->kind == MOUNT_BORROWED;
    begin_row(self, entry->target, VIEW_WRITE);
    if (is_borrowed || (self->overlaid && entry->kind == MOUNT_PRIVATE))
        add_transient(self, entry->target);
    if (entry->kind == MOUNT_MEMORY)
        add_layer(self, VIEW_OWN, self->spec->session_dir, VIEW_TABLE_SHM);
    else
        add_layer(self, is_borrowed ? VIEW_OTHER : VIEW_OWN, entry->source, "");
}

static void add_of_host(struct maker *self, const char *target, enum view_kind kind,
                        const char *source)
{
    AUTO_FREE char *real = kind == VIEW_DEVICE ? path_resolve(source) : alloc_string(source);
    begin_row(self, target, kind);
    add_layer(self, VIEW_OTHER, real, "");
}

static void add_entry(struct maker *self, const struct mount_entry *entry)
{
    const char *target = entry->target;
    enum mount_kind kind = entry->kind;
    if (kind == MOUNT_FOLDER) {
        add_project(self, entry);
    } else if (kind == MOUNT_PRIVATE || kind == MOUNT_BORROWED || kind == MOUNT_MEMORY) {
        add_writable(self, entry);
    } else if (kind == MOUNT_DEVICE || !strcmp(target, "/dev/ptmx")) {
        add_of_host(self, target, VIEW_DEVICE, target);
    } else if (kind == MOUNT_PROCESSES || kind == MOUNT_TERMINALS) {
        add_of_host(self, target, kind == MOUNT_PROCESSES ? VIEW_PROCESSES : VIEW_TERMINALS,
                    target);
    } else if (kind == MOUNT_LINK) {
        add_link(self, entry);
    } else if (kind == MOUNT_TEXT || (kind == MOUNT_MASK && !hides_folder(self->plan, target))) {
        add_text(self, target, entry->source);
    } else if (mount_plan_is_mask(entry) || kind == MOUNT_WAY) {
        begin_row(self, target, VIEW_EMPTY);
        add_layer(self, VIEW_OTHER, self->spec->session_dir, VIEW_EMPTY_FOLDER);
    } else {
        add_of_host(self, target, VIEW_READ, entry->source);
    }
    strlist_add(self->table, "");
}

int view_table_make(const struct spec *spec, const struct mount_plan *plan, bool overlaid,
                    struct strlist *table, struct error *error)
{
    struct maker self = {spec, plan, overlaid, table, error, false};
    AUTO_FREE char *whiteouts = path_join(spec->session_dir, WHITEOUTS);
    if (path_make_folders(whiteouts, 0755, error) < 0 ||
        made_files_write_whiteouts(whiteouts, plan, error) < 0)
        return -EIO;
    begin_row(&self, "/", VIEW_READ);
    add_layer(&self, VIEW_OTHER, spec->session_dir, VIEW_TABLE_ROOT);
    strlist_add(table, "");
    for (size_t i = 0; i < plan->count; i++)
        add_entry(&self, &plan->entries[i]);
    return self.has_failed ? -EIO : 0;
}
