#include "sandbox/workspace/workspace.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/layers/rewrites.h"
#include "sandbox/policy/backend.h"
#include "sandbox/workspace/change_watch.h"
#include "sandbox/workspace/copy_up.h"
#include "sandbox/workspace/databases.h"
#include "sandbox/workspace/eviction.h"
#include "sandbox/workspace/layer.h"
#include "sandbox/workspace/undo_files.h"

#include "sandbox/workspace/project_export.h"
#include <fcntl.h>
#include <inttypes.h>

/* With fewer entries in the layer, surveying them costs less than taking them out. */
#define EVICTION_THRESHOLD 32

struct workspace {
    const struct spec *spec;
    struct status_report *status;
    int real, mounted;
    struct overlay overlay;
    struct change_watch watch;
    struct versions *versions;
    uint64_t mark, refreshed;
    bool unjudged;      /* the last scan left fresh changes */
    size_t unevictable; /* the entries that the last eviction left */
    uint64_t shown;     /* stands for the held changes that the overlay is known to show */
    uint64_t passed_on; /* the size of the session's files that are published or held */
    /* Open from `begin` to `end`. */
    struct scan own;
    struct held held;
    struct strlist evicted;
};

static bool has_held(const struct workspace *self)
{
    return *self->spec->held;
}

/* Following what lies beneath */

static void tell_of_conflicts(struct workspace *self)
{
    struct scan *scan = &self->held.scan;
    for (size_t i = 0; i < scan->changes.count; i++) {
        struct change *change = &scan->changes.items[i];
        if (change->state == CHANGE_HELD && change->lower != change->base && !change->is_log) {
            change->state = CHANGE_CONFLICT;
            scan->altered = true;
            status_report_add_conflict(self->status, self->spec, change->path);
        }
    }
}

/* An overlay goes on using a file that is open, so writes to its name would vanish with it. */
static bool must_stay(struct workspace *self, struct change *change)
{
    struct scan *own = &self->own;
    struct stat real;
    /* The overlay may not know of the held deletion. */
    if (change->kind == CHANGE_DELETION && change->state == CHANGE_SETTLED && !change->lower) {
        AUTO_FREE char *parent = path_parent(change->path);
        return transfer_stat(self->real, change->path, &real) &&
               (!*parent || S_ISDIR(lower_find(own->lower, parent).status.st_mode));
    }
    return change->kind == CHANGE_FILE && transfer_is_open(own->upper, change->path) &&
           (!change->lower || copy_up_update(own, self->spec, change));
}

static void follow(struct workspace *self)
{
    struct scan *own = &self->own;
    size_t before = self->evicted.count;
    rewrites_keep_apart(own);
    for (size_t i = own->changes.count; i-- > 0;) {
        struct change *change = &own->changes.items[i];
        /* Losing or gaining a further name changes a stamp, and no contents. */
        if ((change->flags & CHANGE_LINKED) &&
            change->digest == change->size + (change->date | 1) && !change->shared)
            change->state = CHANGE_SETTLED;
        if (databases_follow(own, self->spec, &self->overlay, change, &self->evicted) ||
            !scan_gives_way(change) || must_stay(self, change))
            continue;
        if (change->implied && change->lower)
            scan_spell_out(own);
        scan_evict(own, change);
        strlist_add(&self->evicted, change->path);
    }
    if (self->evicted.count > before)
        scan_repeat(own);
}

static int open_layers(struct workspace *self, struct error *error)
{
    struct folder_events *events = self->watch.events;
    change_watch_begin(&self->watch);
    self->held = (struct held){
        {.layer = self->spec->held, .lower = {-1, self->real}, .events = events, .upper = -1},
        self->versions,
        self->spec->files != FILES_GUARDED,
        self->spec->forked != 0,
        false};
    if (has_held(self) && held_open(&self->held, error) < 0)
        return -EIO;
    self->own = (struct scan){
        .layer = self->spec->layer, .lower = held_lower(&self->held), .events = events};
    if (scan_open(&self->own, error) == 0)
        return 0;
    if (has_held(self))
        scan_close(&self->held.scan);
    return -EIO;
}

static bool begin(struct workspace *self)
{
    struct error error;
    if (open_layers(self, &error) < 0) {
        status_report_add_problem(self->status, error.text);
        return false;
    }
    tell_of_conflicts(self);
    follow(self);
    return true;
}

/* Showing it */

static void list_uploads(const struct workspace *self, const struct scan *scan,
                         struct strlist *paths)
{
    for (size_t i = 0; i < scan->changes.count; i++) {
        const struct change *change = &scan->changes.items[i];
        struct stat real;
        if (change->kind == CHANGE_FOLDER && !change->ignored &&
            transfer_stat(self->real, change->path, &real) &&
            units_nanoseconds(real.st_ctim) + FILE_VERSION_DATE_LAG > self->refreshed)
            copy_up_list_unseen(&self->own, &self->overlay, change->path, paths);
    }
}

static void show(struct workspace *self, bool with_uploads)
{
    const struct change_index *held = &self->held.scan.changes;
    AUTO_STRLIST paths = {0};
    uint64_t stamp = 0;
    if (self->spec->traits & BACKEND_HAS_BROKER) {
        strlist_free(&self->evicted);
        return;
    }
    for (size_t i = 0; i < held->count; i++)
        for (const char *c = held->items[i].path; *c; c++)
            stamp = stamp * 31 + held->items[i].upper + (unsigned char)*c;
    overlay_forget_lookups(&self->overlay);
    for (size_t i = 0; (stamp != self->shown || self->evicted.count) && i < held->count; i++)
        strlist_add(&paths, held->items[i].path);
    for (size_t i = self->evicted.count; i-- > 0;)
        strlist_add(&paths, self->evicted.items[i]);
    if (with_uploads) {
        if (self->overlay.lacks_top)
            copy_up_list_unseen(&self->own, &self->overlay, "", &paths);
        list_uploads(self, &self->own, &paths);
        list_uploads(self, &self->held.scan, &paths);
    }
    self->shown = stamp;
    strlist_free(&self->evicted);
    copy_up_show(&self->own, self->spec, &self->overlay, &paths, self->status);
}

static void evict_if_many(struct workspace *self)
{
    size_t count = self->own.changes.count;
    self->unevictable = LESSER(self->unevictable, count);
    if (!self->versions || self->overlay.root < 0 ||
        count <= 2 * self->unevictable + EVICTION_THRESHOLD)
        return;
    eviction_run(&self->own, &self->overlay, self->status);
    scan_repeat(&self->own);
    self->unevictable = self->own.changes.count;
}

/* The disk limit counts what has left the layer by this note. */
static void note_size(struct workspace *self)
{
    int64_t total = (int64_t)self->passed_on + versions_take_growth(self->versions);
    uint64_t outside = self->passed_on = (uint64_t)GREATER(total, 0);
    for (size_t i = 0; i < self->own.changes.count; i++)
        if (self->own.changes.items[i].kind != CHANGE_DELETION)
            outside -= LESSER(outside, GREATER(self->own.changes.items[i].size, 4 * KIB));
    AUTO_FREE char *path = alloc_format("%s/" LAYER_SIZES, self->spec->layer);
    AUTO_FREE char *text =
        alloc_format("all %" PRIu64 "\noutside %" PRIu64 "\n", self->passed_on, outside);
    path_replace(path, 0600, slice_of(text), ERROR_IGNORED);
}

static void end(struct workspace *self)
{
    struct error error;
    if (scan_save(&self->own, &error) < 0)
        status_report_add_problem(self->status, error.text);
    self->unjudged = false;
    for (size_t i = 0; i < self->own.changes.count; i++)
        self->unjudged |= self->own.changes.items[i].state == CHANGE_FRESH;
    if (has_held(self))
        scan_follow_dates(&self->held.scan);
    scan_follow_dates(&self->own);
    change_watch_arm(&self->watch, &self->own, has_held(self) ? &self->held.scan : NULL);
    scan_close(&self->own);
    if (has_held(self) && held_close(&self->held, &error) < 0)
        status_report_add_problem(self->status, error.text);
    scan_set_horizon(self->spec->layer, units_date());
}

/* Passing changes on */

static struct publisher make_publisher(struct workspace *self, enum publishing publishing)
{
    return (struct publisher){.scan = &self->own,
                              .held = &self->held,
                              .spec = self->spec,
                              .publishing = publishing,
                              .mapped = &self->watch.mapped,
                              .status = self->status};
}

static void flush(struct workspace *self, const struct publisher *publisher)
{
    struct scan *own = &self->own;
    for (size_t i = 0; !has_held(self) && i < own->changes.count; i++)
        if (own->changes.items[i].state == CHANGE_FRESH)
            scan_resolve(own, &own->changes.items[i]);
    if (!has_held(self))
        return;
    if (publisher_flush(publisher))
        scan_spell_out(own);
    self->status->changed_files |= versions_commit(self->versions, own->lower, self->mark, NULL);
    if (own->partial && own->altered && self->spec->files == FILES_GUARDED)
        status_report_add_problem(self->status, "some new folders are nested too deep or cannot be "
                                                "read, and what is in them ends with the session");
}

static void end_with_changes(struct workspace *self)
{
    show(self, false);
    evict_if_many(self);
    if (self->versions)
        note_size(self);
    end(self);
}

static void follow_reversal(struct workspace *self)
{
    scan_repeat(&self->own);
    follow(self);
    end_with_changes(self);
}

void workspace_refresh(struct workspace *self, uint64_t mark)
{
    if (!self)
        return;
    uint64_t now = units_date();
    self->mark = mark ? mark : self->mark;
    if (change_watch_is_quiet(&self->watch)) {
        scan_set_horizon(self->spec->layer, now);
        overlay_forget_lookups(&self->overlay);
    } else if (begin(self)) {
        show(self, true);
        end(self);
    }
    self->refreshed = now;
}

void workspace_flush(struct workspace *self, enum publishing publishing, uint64_t take_back)
{
    if (!self || (change_watch_is_quiet(&self->watch) && !self->unjudged) || !begin(self))
        return;
    struct publisher publisher = make_publisher(self, publishing);
    if (!take_back || !self->versions) {
        flush(self, &publisher);
        end_with_changes(self);
        return;
    }
    /* Nobody needs to hear that they were held for a moment. */
    AUTO_STATUS_REPORT unsaid = {0};
    struct publisher holder = make_publisher(self, PUBLISH_NONE);
    holder.status = &unsaid;
    bool had_changed = self->status->changed_files;
    flush(self, &holder);
    self->status->changed_files = had_changed;
    undo_files_take_back(&publisher, take_back, self->mark, NULL);
    follow_reversal(self);
}

void workspace_finish(struct workspace *self, enum publishing publishing)
{
    if (!self || !has_held(self) || !begin(self))
        return;
    struct publisher publisher = make_publisher(self, publishing);
    publisher.is_last = self->spec->once;
    flush(self, &publisher);
    if (self->versions)
        note_size(self);
    end(self);
}

/* Passes on what is pending. What follows is recorded under `mark`, unless that is 0. */
static bool begin_under(struct workspace *self, uint64_t mark, struct publisher *publisher)
{
    if (!self || !self->versions || !begin(self))
        return false;
    *publisher = make_publisher(self, PUBLISH_ALL);
    flush(self, publisher);
    self->mark = mark ? mark : self->mark;
    return true;
}

int workspace_export(struct workspace *self, struct file_store *store, struct error *error)
{
    struct publisher publisher;
    if (!begin_under(self, 0, &publisher))
        return self && self->versions ? error_set(error, "cannot read the project's changes") : 0;
    int result = project_export_write(&self->held, self->spec->forked, store, error);
    end_with_changes(self);
    return result;
}

int workspace_import(struct workspace *self, const struct file_store *source, uint64_t mark,
                     struct error *error)
{
    struct publisher publisher;
    if (!begin_under(self, mark, &publisher))
        return self && self->versions ? error_set(error, "cannot read the project's changes") : 0;
    int result = project_export_apply(&publisher, source, mark, error);
    follow_reversal(self);
    return result;
}

void workspace_reverse(struct workspace *self, enum sandbox_step step,
                       const struct step_options *options)
{
    struct publisher publisher;
    if (!begin_under(self, options->mark, &publisher))
        return;
    if (step != STEP_MAKE_AGAIN)
        undo_files_take_back(&publisher, GREATER(options->subject, 1), options->mark,
                             step == STEP_ROLL_BACK ? &(struct manifest){0} : NULL);
    else
        undo_files_make_again(&publisher, options->subject, options->mark);
    follow_reversal(self);
}

/* Starting */

/* The overlay keeps the layers that a folder had when it was entered, so these come first. */
static void make_held_folder(struct workspace *self, const char *relative)
{
    AUTO_FREE char *path = alloc_format("%s/", relative);
    for (char *slash = path + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        held_add_folder(&self->held, self->real, path);
    }
}

/* The folders that hold whiteouts have a mode and a date of their own, which these cover. */
static void cover_masked_folders(struct workspace *self, const struct strlist *masked)
{
    for (size_t i = 0; i < masked->count; i++) {
        AUTO_FREE char *parent = path_parent(masked->items[i]);
        if (*parent && S_ISDIR(lower_find(self->own.lower, parent).status.st_mode))
            transfer_make_way(self->real, self->own.upper, masked->items[i]);
    }
}

static int take_over(struct workspace *self, const struct workspace_plan *plan, struct error *error)
{
    const struct spec *spec = self->spec;
    self->refreshed = units_date();
    if ((spec->files == FILES_GUARDED &&
         layer_note_hidden(spec->held, spec->project, &spec->hidden, error) < 0) ||
        open_layers(self, error) < 0)
        return -EIO;
    tree_remove(self->own.lock, LAYER_WORK);
    scan_drop_drafts(&self->own);
    self->held.versions = NULL;
    if (has_held(self)) {
        make_held_folder(self, path_beneath(spec->folder, spec->project));
        for (size_t i = 0; i < plan->overlays->count; i++)
            make_held_folder(self, plan->overlays->items[i]);
        held_update(&self->held);
    }
    for (size_t i = 0; i < plan->overlays->count; i++) {
        AUTO_FREE char *way = path_join(plan->overlays->items[i], ".");
        transfer_make_way(self->real, self->own.upper, way);
    }
    self->held.versions = self->versions;
    cover_masked_folders(self, plan->masked);
    scan_repeat(&self->own);
    tell_of_conflicts(self);
    follow(self);
    if (spec->files != FILES_RO && !(spec->traits & BACKEND_HAS_BROKER))
        copy_up_foreign_folders(&self->own, spec);
    /* What an earlier sandbox left undecided may be half written. */
    struct publisher publisher = make_publisher(self, PUBLISH_CLOSED);
    flush(self, &publisher);
    end(self);
    return 0;
}

void workspace_announce(struct workspace *self)
{
    if (!self || self->spec->files != FILES_GUARDED || !begin(self))
        return;
    const struct change_index *changes = &self->held.scan.changes;
    for (size_t i = 0; i < changes->count; i++)
        status_report_add_held(self->status, self->spec, changes, &changes->items[i]);
    end(self);
}

static int open_upper(const char *layer)
{
    AUTO_FREE char *upper = alloc_format("%s/" LAYER_UPPER, layer);
    return *layer ? open(upper, O_PATH | O_CLOEXEC) : -1;
}

static void open_versions(struct workspace *self)
{
    const struct spec *spec = self->spec;
    uint64_t disk = spec->limits[LIMIT_DISK];
    AUTO_FREE char *folder = alloc_format("%s/" SESSION_DIR_EARLIER, spec->session_dir);
    AUTO_FREE char *note = alloc_format("%s/" LAYER_SIZES, spec->layer);
    AUTO_FREE char *sizes = path_read_setting(AT_FDCWD, note);
    self->passed_on = path_find_number(sizes, "all");
    self->versions = versions_new(
        folder, disk ? LESSER(disk / VERSIONS_DISK_SHARE, VERSIONS_MAX_ROOM) : VERSIONS_MAX_ROOM,
        spec->since);
}

struct workspace *workspace_new(const struct spec *spec, const struct workspace_plan *plan,
                                struct status_report *status, struct error *error)
{
    struct workspace *self = alloc_zeroed(sizeof *self);
    int real = open(spec->project, O_PATH | O_DIRECTORY | O_CLOEXEC);
    *self = (struct workspace){.spec = spec,
                               .status = status,
                               .real = real,
                               .mounted = real < 0 ? -1 : layer_claim_mount(spec->layer, true),
                               .overlay.root = -1};
    self->watch =
        (struct change_watch){.roots = {open_upper(spec->layer), open_upper(spec->held), real}};
    if (has_held(self) && !spec->once)
        open_versions(self);
    if (self->mounted < 0)
        error_errno(error, "cannot open the folder %s and its changes", spec->project);
    else if (take_over(self, plan, error) == 0)
        return self;
    workspace_free(self);
    return NULL;
}

void workspace_attach(struct workspace *self, struct overlay overlay)
{
    if (!self)
        return;
    self->overlay = overlay;
    bool lacks_held = has_held(self) && !spec_lays_held(self->spec);
    if ((overlay.lacks_top || lacks_held) && begin(self)) {
        self->refreshed = 0;
        show(self, true);
        end(self);
    }
}

void workspace_free(struct workspace *self)
{
    if (!self)
        return;
    alloc_close_at(&self->watch.roots[0]);
    alloc_close_at(&self->watch.roots[1]);
    change_watch_free(&self->watch);
    versions_free(self->versions);
    strlist_free(&self->evicted);
    alloc_close_at(&self->mounted);
    alloc_close_at(&self->real);
    free(self);
}
