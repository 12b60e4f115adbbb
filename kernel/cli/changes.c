/* `redoubt changes`: the held changes of the current folder. */
#include "common/path.h"
#include "kernel/cli/command.h"
#include "sandbox/secrets.h"
#include "sandbox/store.h"
#include "sandbox/workspace/difference.h"
#include "sandbox/workspace/review.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OPTION_SESSION };

static const struct option OPTIONS[] = {
    [OPTION_SESSION] = {"session", 0, "NAME", "only this session's, as `list` names it"},
    {NULL, 0, NULL, NULL},
};

struct reviewer {
    char *folder;
    struct strlist layers;
    struct survey *surveys; /* one for each layer that is open */
    size_t count;
    struct strlist wanted, found;   /* absolute paths; none wanted stands for all */
    struct strlist secrets, hidden; /* the latter has those, and what else sessions have hidden */
    size_t handled;
    bool failed;
};

struct action {
    const char *name;
    bool inner_first;
    int (*take)(struct reviewer *self, struct survey *survey, struct change *change,
                struct error *error);
};

static const char *session_of(const struct survey *survey)
{
    return strrchr(survey->layer, '/') + 1;
}

static void print_change(const char *label, const struct change *change, const char *remark)
{
    AUTO_BUFFER struct buffer name = {0};
    buffer_append_masked(&name, slice_of(change->path));
    bool folder = change->kind == CHANGE_FOLDER ||
                  (change->kind == CHANGE_DELETION && S_ISDIR(change->outer_mode));
    printf("%-9s %s%s%s\n", label, buffer_string(&name), folder ? "/" : "", remark);
}

static int list(struct reviewer *self, struct survey *survey, struct change *change,
                struct error *error)
{
    (void)error;
    AUTO_FREE char *notebook = layer_notebook(survey->layer);
    const char *slash = strrchr(notebook, '/');
    AUTO_BUFFER struct buffer remark = {0};
    if (self->count > 1) {
        buffer_printf(&remark, "  [session %s%s", session_of(survey), *notebook ? ": " : "");
        buffer_append_masked(&remark, slice_of(slash ? slash + 1 : notebook));
        buffer_printf(&remark, "]");
    }
    if (review_is_contested(survey, change))
        buffer_printf(&remark, "  (conflict: changed in the real folder since)");
    print_change(change->kind == CHANGE_DELETION ? "deleted"
                 : change->outer == STAMP_ABSENT ? "new"
                                                 : "changed",
                 change, buffer_string(&remark));
    return 0;
}

static int diff(struct reviewer *self, struct survey *survey, struct change *change,
                struct error *error)
{
    if (self->count > 1)
        printf("In session %s:\n", session_of(survey));
    return difference_print(survey, change, error);
}

static bool is_held_elsewhere(const struct reviewer *self, const struct survey *survey,
                              const char *path)
{
    for (size_t i = 0; i < self->count; i++) {
        const struct ledger *changes = &self->surveys[i].changes;
        const struct change *rival =
            &self->surveys[i] == survey ? NULL : ledger_find(changes, path);
        if (rival && ledger_is_pending(changes, rival))
            return true;
    }
    return false;
}

/*
 * The code never saw these, so it cannot have meant to replace what they hold. Those that are not
 * credentials steer later sandboxes or Jupyter, so they count even if they do not exist yet.
 */
static bool touches_hidden(const struct reviewer *self, const char *path)
{
    struct stat status;
    for (size_t i = 0; i < self->hidden.count; i++) {
        const char *hidden = self->hidden.items[i];
        if ((path_within(path, hidden) || path_within(hidden, path)) &&
            (!strlist_contains(&self->secrets, hidden) || lstat(hidden, &status) == 0))
            return true;
    }
    return false;
}

static int apply(struct reviewer *self, struct survey *survey, struct change *change,
                 struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/%s", self->folder, change->path);
    if (is_held_elsewhere(self, survey, change->path))
        return error_set(error, "several sessions have changed it; choose one with --session");
    if (touches_hidden(self, path) && !strlist_contains(&self->wanted, path))
        return error_set(error,
                         "it affects a file that is hidden from cells; to apply it, name it");
    if (review_apply(survey, change, error) < 0)
        return -EIO;
    print_change("applied", change, "");
    return 0;
}

static int discard(struct reviewer *self, struct survey *survey, struct change *change,
                   struct error *error)
{
    (void)self;
    if (review_discard(survey, change, error) < 0)
        return -EIO;
    print_change("discarded", change, "");
    return 0;
}

static const struct action ACTIONS[] = {{"list", false, list},
                                        {"diff", false, diff},
                                        {"apply", false, apply},
                                        {"discard", true, discard}};

static bool is_wanted(struct reviewer *self, const struct change *change)
{
    AUTO_FREE char *path = alloc_format("%s/%s", self->folder, change->path);
    bool wanted = !self->wanted.count;
    for (size_t i = 0; i < self->wanted.count; i++) {
        const char *item = self->wanted.items[i];
        wanted |= path_within(path, item);
        if (path_within(path, item) && !strlist_contains(&self->found, item))
            strlist_add(&self->found, item);
    }
    return wanted;
}

static void fail(struct reviewer *self, const char *path, const char *cause)
{
    AUTO_BUFFER struct buffer name = {0};
    buffer_append_masked(&name, slice_of(path));
    fflush(stdout);
    log_line("%s: %s", buffer_string(&name), cause);
    self->failed = true;
}

/* A deleted folder is one change, so a path in it cannot be taken alone. */
static void refuse_parts(struct reviewer *self, const struct change *change)
{
    AUTO_FREE char *path = alloc_format("%s/%s", self->folder, change->path);
    AUTO_BUFFER struct buffer cause = {0};
    buffer_printf(&cause, "it is deleted with all of ");
    buffer_append_masked(&cause, slice_of(change->path));
    buffer_printf(&cause, "; name that folder");
    for (size_t i = 0; i < self->wanted.count; i++) {
        const char *item = self->wanted.items[i];
        if (path_within(item, path) && !strlist_contains(&self->found, item)) {
            strlist_add(&self->found, item);
            fail(self, item, buffer_string(&cause));
        }
    }
}

static void review_layer(struct reviewer *self, struct survey *survey, const struct action *action)
{
    struct error error;
    struct ledger *changes = &survey->changes;
    survey_drop_drafts(survey);
    for (size_t i = 0; i < changes->count; i++) {
        struct change *change = &changes->items[action->inner_first ? changes->count - 1 - i : i];
        if (!ledger_is_pending(changes, change))
            continue;
        if (!is_wanted(self, change)) {
            if (change->kind == CHANGE_DELETION && S_ISDIR(change->outer_mode))
                refuse_parts(self, change);
            continue;
        }
        self->handled++;
        if (action->take(self, survey, change, &error) < 0)
            fail(self, change->path, error.text);
    }
    if (survey_save(survey, &error) < 0)
        fail(self, survey->layer, error.text);
    if (survey->partial)
        log_line("some held folders are nested too deep or cannot be read, and are left out");
}

static bool has_pending(const struct ledger *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        if (ledger_is_pending(changes, &changes->items[i]))
            return true;
    return false;
}

static int open_layers(struct reviewer *self, int real, const char *session, struct error *error)
{
    self->surveys = alloc_resize(NULL, self->layers.count, sizeof *self->surveys);
    for (size_t i = 0; i < self->layers.count; i++) {
        struct survey *survey = &self->surveys[self->count];
        *survey = (struct survey){.layer = self->layers.items[i], .real = real};
        if (session && strcmp(session, session_of(survey)) != 0)
            continue;
        int result = survey_open(survey, error);
        if (result < 0 && result != -ENOENT) /* as when its session has just ended */
            return result;
        if (result == 0 && has_pending(&survey->changes))
            self->count++;
        else if (result == 0)
            survey_close(survey);
    }
    return 0;
}

static int review(struct reviewer *self, const struct action *action, const char *session,
                  struct error *error)
{
    AUTO_FREE char *lasting = store_find_lasting(self->folder, error);
    if (!lasting)
        return -ENOENT;
    AUTO_CLOSE int real = open(self->folder, O_PATH | O_CLOEXEC);
    AUTO_FREE char *home = path_home();
    AUTO_FREE char *real_home = path_resolve(home ? home : "/");
    secrets_list(&self->secrets, self->folder, real_home, NULL);
    layer_list(lasting, &self->layers);
    strlist_extend(&self->hidden, &self->secrets);
    for (size_t i = 0; i < self->layers.count; i++)
        layer_list_hidden(self->layers.items[i], &self->hidden);
    int result = open_layers(self, real, session, error);
    for (size_t i = 0; result == 0 && i < self->count; i++)
        review_layer(self, &self->surveys[i], action);
    for (size_t i = 0; i < self->count; i++)
        survey_close(&self->surveys[i]);
    layer_tidy_all(lasting, self->folder);
    for (size_t i = 0; result == 0 && i < self->wanted.count; i++)
        if (!strlist_contains(&self->found, self->wanted.items[i]))
            fail(self, self->wanted.items[i], "no change to it is held");
    if (result == 0 && !self->handled && !self->failed)
        log_line("no changes are held for %s%s%s", self->folder, session ? " in session " : "",
                 session ? session : "");
    return result;
}

/* Its last component is taken as it is, since the change may be to a link. */
static void add_wanted(struct reviewer *self, const char *given)
{
    AUTO_FREE char *normal = path_normal(given);
    char *slash = strrchr(normal, '/');
    *slash = '\0';
    AUTO_FREE char *parent = path_resolve(*normal ? normal : "/");
    AUTO_FREE char *joined = alloc_format("%s/%s", parent, slash + 1);
    strlist_adopt(&self->wanted, path_normal(joined));
}

static int run(struct arguments *arguments, struct error *error)
{
    struct strlist *words = &arguments->words;
    strlist_extend(words, &arguments->rest);
    const struct action *action = words->count ? NULL : ACTIONS;
    for (size_t i = 0; !action && i < COUNT_OF(ACTIONS); i++)
        action = strcmp(words->items[0], ACTIONS[i].name) ? NULL : &ACTIONS[i];
    if (!action) {
        log_line("'%s' is not list, diff, apply or discard", words->items[0]);
        return EXIT_USAGE;
    }
    for (size_t i = 1; i < words->count; i++)
        if (!*words->items[i])
            return error_set(error, "a PATH is empty");
    struct reviewer self = {.folder = realpath(".", NULL)};
    if (!self.folder)
        return error_errno(error, "cannot find the current folder");
    for (size_t i = 1; i < words->count; i++)
        add_wanted(&self, words->items[i]);
    int result = review(&self, action, arguments->values[OPTION_SESSION], error);
    free(self.folder);
    free(self.surveys);
    strlist_free(&self.layers);
    strlist_free(&self.wanted);
    strlist_free(&self.found);
    strlist_free(&self.secrets);
    strlist_free(&self.hidden);
    return result < 0 ? result : self.failed;
}

const struct command COMMAND_CHANGES = {
    .name = "changes",
    .usage = "(list | diff | apply | discard) [--session NAME] [PATH...]",
    .summary = "Review the changes to this folder that cells made and Redoubt held back.",
    .options = OPTIONS,
    .takes = TAKES_WORDS,
    .run = run,
};
