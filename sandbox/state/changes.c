#include "sandbox/state/changes.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/layers/datafiles.h"
#include "sandbox/policy/secrets.h"
#include "sandbox/state/change_actions.h"
#include "sandbox/state/difference.h"
#include "sandbox/workspace/layer.h"

#include <fcntl.h>

#define MAX_LISTED 10000

struct view_in_review {
    const char *project, *state;
    char *path;
    int real;
    struct held held;
    struct strlist hidden; /* what its sessions have hidden, as absolute paths */
    bool *is_chosen;       /* for each entry of its change index */
};

struct reviewer {
    struct changes *changes;
    char *home;
    struct view_in_review *views; /* those that hold something */
    size_t count;
    struct strlist wanted, found; /* absolute paths */
    struct published published;   /* of the view at hand */
};

struct action {
    const char *name;
    enum { ORDER_PLAIN, ORDER_DELETED_PARTS_FIRST, ORDER_UPPER_FIRST } order;
    int (*take)(struct reviewer *self, struct view_in_review *view, struct change *change,
                struct error *error);
};

static const char *session_of(const struct view_in_review *view)
{
    return basename(view->path);
}

static void append_name(const struct reviewer *self, const char *path, struct buffer *out)
{
    AUTO_FREE char *relative = path_relative(path, self->changes->folder);
    buffer_append_masked(out, slice_of(relative));
}

static void print_change(const struct reviewer *self, const struct view_in_review *view,
                         const char *label, const struct change *change, const char *remark)
{
    AUTO_FREE char *path = path_join(view->project, change->path);
    AUTO_BUFFER name = {0};
    append_name(self, path, &name);
    bool folder = change->kind == CHANGE_FOLDER ||
                  (change->kind == CHANGE_DELETION && S_ISDIR(change->lower_mode));
    fprintf(self->changes->out, "%-9s %s%s%s\n", label, buffer_string(&name), folder ? "/" : "",
            remark);
}

static void fail(struct reviewer *self, const char *path, const char *cause)
{
    AUTO_BUFFER text = {0};
    append_name(self, path, &text);
    buffer_printf(&text, ": %s", cause);
    strlist_add(&self->changes->failures, buffer_string(&text));
}

/* What is hidden */

struct search {
    const struct reviewer *reviewer;
    const char *project, *top;
    char *found;
};

static bool find_secret(void *context, const struct tree_entry *entry)
{
    struct search *search = context;
    AUTO_FREE char *path = path_join(search->top, entry->path);
    if (!search->found && secrets_include(search->project, search->reviewer->home, path))
        search->found = alloc_string(path);
    return !search->found;
}

/*
 * The code never saw these, so it cannot have meant to replace what they hold. Those that are not
 * credentials steer later sandboxes or Jupyter, so they count even if they do not exist yet.
 * The caller frees the path.
 */
static char *find_hidden(const struct reviewer *self, const struct view_in_review *view,
                         const struct change *change)
{
    AUTO_FREE char *path = path_join(view->project, change->path);
    struct search search = {self, view->project, path, NULL};
    struct stat status;
    for (size_t i = 0; i < view->hidden.count; i++) {
        const char *hidden = view->hidden.items[i];
        if ((path_within(path, hidden) || path_within(hidden, path)) &&
            (!secrets_include(view->project, self->home, hidden) || lstat(hidden, &status) == 0))
            return alloc_string(hidden);
    }
    if (change->lower && secrets_include(view->project, self->home, path))
        return alloc_string(path);
    if (S_ISDIR(change->lower_mode))
        tree_walk(AT_FDCWD, path, false, find_secret, &search);
    return search.found;
}

/* The actions */

static int list(struct reviewer *self, struct view_in_review *view, struct change *change,
                struct error *error)
{
    (void)error;
    AUTO_FREE char *notebook = layer_notebook(view->path);
    AUTO_BUFFER remark = {0};
    if (self->count > 1) {
        buffer_printf(&remark, "  [session %s%s", session_of(view), *notebook ? ": " : "");
        buffer_append_masked(&remark, slice_of(basename(notebook)));
        buffer_printf(&remark, "]");
    }
    bool has_conflict = change_actions_has_conflict(&view->held.scan, change);
    const char *kind = change->kind == CHANGE_DELETION        ? "deleted"
                       : change->lower == FILE_VERSION_ABSENT ? "new"
                                                              : "changed";
    if (has_conflict)
        buffer_printf(&remark, "  (conflict: changed in the real folder since)");
    print_change(self, view, kind, change, buffer_string(&remark));
    AUTO_FREE char *path = path_join(view->project, change->path);
    AUTO_FREE char *relative = path_relative(path, self->changes->folder);
    if (self->changes->handled <= MAX_LISTED)
        STRLIST_ADD(&self->changes->listed, kind, relative, has_conflict ? "conflict" : "");
    return 0;
}

static int diff(struct reviewer *self, struct view_in_review *view, struct change *change,
                struct error *error)
{
    AUTO_FREE char *hidden = self->changes->is_for_cell ? find_hidden(self, view, change) : NULL;
    if (hidden)
        return error_set(error,
                         "it affects a file that is hidden from cells; see it in a terminal");
    if (self->count > 1)
        fprintf(self->changes->out, "In session %s:\n", session_of(view));
    return difference_print(self->changes->out, &view->held.scan, change, error);
}

static bool is_held_elsewhere(const struct reviewer *self, const struct view_in_review *view,
                              const char *path)
{
    for (const struct view_in_review *other = self->views; other < self->views + self->count;
         other++) {
        const struct change_index *changes = &other->held.scan.changes;
        const struct change *rival =
            other != view && path_within(path, other->project)
                ? change_index_find(changes, path_beneath(path, other->project))
                : NULL;
        if (rival && change_index_is_pending(changes, rival))
            return true;
    }
    return false;
}

static int check(const struct reviewer *self, const struct view_in_review *view,
                 const struct change *change, struct error *error)
{
    AUTO_FREE char *path = path_join(view->project, change->path);
    bool is_for_cell = self->changes->is_for_cell;
    if (is_held_elsewhere(self, view, path))
        return error_set(error, "several sessions have changed it; choose one with --session");
    AUTO_FREE char *hidden = is_for_cell || !strlist_contains(&self->wanted, path)
                                 ? find_hidden(self, view, change)
                                 : NULL;
    AUTO_BUFFER name = {0};
    if (!hidden)
        return change_actions_check(&view->held.scan, change, error);
    append_name(self, hidden, &name);
    return error_set(
        error,
        "it affects a file that is hidden from cells: what %.200s holds would be lost. "
        "Keep a copy of that; then, to apply the change, name it%s",
        buffer_string(&name), is_for_cell ? " in a terminal" : "");
}

static int apply(struct reviewer *self, struct view_in_review *view, struct change *change,
                 struct error *error)
{
    if (check(self, view, change, error) < 0 ||
        change_actions_apply(&view->held, &self->published, change, error) < 0)
        return -EIO;
    print_change(self, view, "applied", change, "");
    return 0;
}

static int discard(struct reviewer *self, struct view_in_review *view, struct change *change,
                   struct error *error)
{
    struct change before = *change;
    if (change_actions_discard(&view->held, change, error) < 0)
        return -EIO;
    print_change(self, view, "discarded", &before, "");
    return 0;
}

static const struct action ACTIONS[] = {{"list", ORDER_PLAIN, list},
                                        {"diff", ORDER_PLAIN, diff},
                                        {"apply", ORDER_DELETED_PARTS_FIRST, apply},
                                        {"discard", ORDER_UPPER_FIRST, discard}};

static const struct action *find_action(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(ACTIONS); i++)
        if (!strcmp(name, ACTIONS[i].name))
            return &ACTIONS[i];
    return NULL;
}

bool changes_has_action(const char *name)
{
    return find_action(name);
}

/* Choosing */

static bool is_wanted(struct reviewer *self, const char *path)
{
    bool wanted = !self->wanted.count;
    for (size_t i = 0; i < self->wanted.count; i++) {
        const char *item = self->wanted.items[i];
        wanted |= path_within(path, item);
        if (path_within(path, item) && !strlist_contains(&self->found, item))
            strlist_add(&self->found, item);
    }
    return wanted;
}

/* A deleted folder is one change, so a path in it cannot be taken alone. */
static void refuse_parts(struct reviewer *self, const char *path)
{
    AUTO_BUFFER cause = {0};
    buffer_printf(&cause, "it is deleted with all of ");
    append_name(self, path, &cause);
    buffer_printf(&cause, "; name that folder");
    for (size_t i = 0; i < self->wanted.count; i++) {
        const char *item = self->wanted.items[i];
        if (path_within(item, path) && !strlist_contains(&self->found, item)) {
            strlist_add(&self->found, item);
            fail(self, item, buffer_string(&cause));
        }
    }
}

/* NULL unless it is a part of one, or a partition. The caller frees it. */
static char *find_dataset(const struct change_index *changes, const struct change *change)
{
    bool is_part = datafiles_is_part(change->path) ||
                   (S_ISDIR(change->lower_mode) && strchr(basename(change->path), '='));
    return is_part && change_index_is_pending(changes, change)
               ? datafiles_find_dataset(change->path, NULL, "")
               : NULL;
}

/* Sets the choice of each change that is in a dataset with one of `marked`. */
static void spread_choice(struct view_in_review *view, const bool *marked, bool choice)
{
    const struct change_index *changes = &view->held.scan.changes;
    AUTO_CHANGE_INDEX datasets = {0};
    for (size_t i = 0; i < changes->count; i++) {
        char *dataset = marked[i] ? find_dataset(changes, &changes->items[i]) : NULL;
        if (dataset)
            change_index_add(&datasets, (struct change){.path = dataset});
    }
    change_index_sort(&datasets);
    for (size_t i = 0; datasets.count && i < changes->count; i++) {
        AUTO_FREE char *dataset = find_dataset(changes, &changes->items[i]);
        if (dataset && change_index_find(&datasets, dataset))
            view->is_chosen[i] = choice;
    }
}

static void choose(struct reviewer *self, struct view_in_review *view)
{
    const struct change_index *changes = &view->held.scan.changes;
    view->is_chosen = alloc_zeroed(changes->count + 1);
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        AUTO_FREE char *path = path_join(view->project, change->path);
        if (!change_index_is_pending(changes, change))
            continue;
        view->is_chosen[i] = is_wanted(self, path);
        if (!view->is_chosen[i] && change->kind == CHANGE_DELETION && S_ISDIR(change->lower_mode))
            refuse_parts(self, path);
    }
    spread_choice(view, view->is_chosen, true);
    for (size_t i = 0; i < changes->count; i++)
        for (const char *c = changes->items[i].path; view->is_chosen[i] && *c; c++)
            self->changes->token =
                (self->changes->token * 31 + changes->items[i].upper + (unsigned char)*c) | 1;
}

/* The real folder is not to have half of a dataset. */
static void refuse_broken_datasets(struct reviewer *self, struct view_in_review *view)
{
    const struct change_index *changes = &view->held.scan.changes;
    AUTO_FREE bool *is_refused = alloc_zeroed(changes->count + 1);
    for (size_t i = 0; i < changes->count; i++) {
        AUTO_FREE char *dataset =
            view->is_chosen[i] ? find_dataset(changes, &changes->items[i]) : NULL;
        AUTO_FREE char *path = path_join(view->project, changes->items[i].path);
        struct error error;
        if (!(is_refused[i] = dataset && check(self, view, &changes->items[i], &error) < 0))
            continue;
        AUTO_FREE char *cause = alloc_format("%s%s", error.text,
                                             strcmp(dataset, changes->items[i].path)
                                                 ? ". The rest of its dataset stays held too"
                                                 : "");
        fail(self, path, cause);
    }
    spread_choice(view, is_refused, false);
}

static void take(struct reviewer *self, struct view_in_review *view, const struct action *action,
                 size_t index)
{
    struct change *change = &view->held.scan.changes.items[index];
    AUTO_FREE char *path = path_join(view->project, change->path);
    struct error error;
    if (!view->is_chosen[index])
        return;
    view->is_chosen[index] = false;
    self->changes->handled++;
    if (action->take(self, view, change, &error) < 0)
        fail(self, path, error.text);
}

static void change_actions_view(struct reviewer *self, struct view_in_review *view,
                                const struct action *action)
{
    const struct change_index *changes = &view->held.scan.changes;
    struct error error;
    self->published = (struct published){.state = view->state, .real = view->real};
    scan_drop_drafts(&view->held.scan);
    if (action->order == ORDER_DELETED_PARTS_FIRST)
        refuse_broken_datasets(self, view);
    for (size_t i = 0; action->order == ORDER_DELETED_PARTS_FIRST && i < changes->count; i++) {
        AUTO_FREE char *dataset = find_dataset(changes, &changes->items[i]);
        if (dataset && changes->items[i].kind == CHANGE_DELETION)
            take(self, view, action, i);
    }
    for (size_t i = 0; i < changes->count; i++)
        take(self, view, action, action->order == ORDER_UPPER_FIRST ? changes->count - 1 - i : i);
    if (published_close(&self->published, &error) < 0)
        fail(self, view->project, error.text);
    if (view->held.scan.partial)
        fail(self, view->project,
             "some held folders are nested too deep or cannot be read, and are left out");
}

/* Opening */

static bool has_pending(const struct change_index *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        if (change_index_is_pending(changes, &changes->items[i]))
            return true;
    return false;
}

static void free_view(struct view_in_review *view)
{
    alloc_close_at(&view->real);
    strlist_free(&view->hidden);
    free(view->is_chosen);
    free(view->path);
}

static int open_view(struct reviewer *self, const char *project, const char *state,
                     const char *path, struct error *error)
{
    struct view_in_review view = {project, state, alloc_string(path),
                                  .real = open(project, O_PATH | O_CLOEXEC)};
    view.held.scan = (struct scan){.layer = view.path, .lower = {-1, view.real}};
    int result = view.real < 0 ? -ENOENT : held_open(&view.held, error);
    if (result == 0 && has_pending(&view.held.scan.changes)) {
        layer_list_hidden(path, &view.hidden);
        self->views = alloc_grow(self->views, self->count, sizeof view);
        self->views[self->count++] = view;
        return 0;
    }
    if (result == 0)
        result = held_close(&view.held, error);
    free_view(&view);
    return result == -ENOENT ? 0 : result; /* as when its session has just ended */
}

static int open_views(struct reviewer *self, struct error *error)
{
    const struct changes *changes = self->changes;
    for (char **pair = changes->projects.items; pair && *pair; pair += 2) {
        AUTO_STRLIST paths = {0};
        layer_list(pair[1], &paths);
        for (size_t i = 0; i < paths.count; i++)
            if ((!changes->session || !strcmp(changes->session, basename(paths.items[i]))) &&
                open_view(self, pair[0], pair[1], paths.items[i], error) < 0)
                return -EIO;
    }
    return 0;
}

/* Its last component is taken as it is, since the change may be to a link. */
static void add_wanted(struct reviewer *self, const char *given)
{
    AUTO_FREE char *absolute =
        *given == '/' ? alloc_string(given) : path_join(self->changes->folder, given);
    AUTO_FREE char *normal = path_normal(absolute);
    /* No cell is to learn where the host's links lead. */
    strlist_adopt(&self->wanted,
                  self->changes->is_for_cell ? alloc_string(normal) : secrets_locate(normal));
}

int changes_review(struct changes *changes, struct error *error)
{
    AUTO_FREE char *home = path_home();
    struct reviewer self = {.changes = changes, .home = path_resolve(home ? home : "/")};
    for (size_t i = 0; i < changes->paths.count; i++)
        add_wanted(&self, changes->paths.items[i]);
    int result = open_views(&self, error);
    for (size_t i = 0; i < self.count; i++)
        choose(&self, &self.views[i]);
    if (result == 0 && changes->expected && changes->expected != changes->token)
        result = error_set(error, "the held changes are no longer those that were shown");
    for (size_t i = 0; result == 0 && i < self.count; i++)
        change_actions_view(&self, &self.views[i], find_action(changes->action));
    for (size_t i = 0; i < self.count; i++) {
        struct error closing;
        if (held_close(&self.views[i].held, &closing) < 0)
            fail(&self, self.views[i].path, closing.text);
        free_view(&self.views[i]);
    }
    for (size_t i = 0; result == 0 && i < self.wanted.count; i++)
        if (!strlist_contains(&self.found, self.wanted.items[i]))
            fail(&self, self.wanted.items[i], "no change to it is held");
    free(self.home);
    free(self.views);
    strlist_free(&self.wanted);
    strlist_free(&self.found);
    return result;
}
