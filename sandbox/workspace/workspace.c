#include "sandbox/workspace/workspace.h"

#include "sandbox/tree.h"
#include "sandbox/workspace/layer.h"
#include "sandbox/workspace/mirror.h"
#include "sandbox/workspace/publisher.h"
#include "sandbox/workspace/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

/* With fewer entries in the layer, a survey costs less than setting up to avoid it. */
#define TRIPWIRE_THRESHOLD 200

struct workspace {
    const struct spec *spec;
    int real, mounted;
    int overlay, refresher;
    uint64_t refreshed;
    int upper;
    uint64_t bare_stamp; /* of the top folders, while the layer is empty; else 0 */
    struct tripwire *tripwire;
    bool tripwire_laid;
    bool unjudged; /* the last survey left fresh changes */
    struct strlist mapped;
    uint64_t mapped_stamp;
    struct strlist implied; /* deletions that the overlay may not know of */
    struct strlist stirred; /* folders whose real side has changed since the last refresh */
};

/* An overlay remembers each lookup, failed ones too. Reconfiguring it drops those not in use. */
static void forget_lookups(const struct workspace *self)
{
    fsconfig(self->refresher, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

static struct timespec time_of(uint64_t date)
{
    return (struct timespec){(time_t)(date / 1000000000), (long)(date % 1000000000)};
}

/* It is kept in the layer, for `redoubt changes` and for whoever takes over after a kill. */
static void move_horizon(const struct workspace *self, uint64_t date)
{
    futimens(self->mounted, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, time_of(date)});
}

/* Python lists a folder again only if its date has changed, and it sees the inner one's. */
static void follow_date(const struct survey *survey, const char *path)
{
    const char *name;
    AUTO_CLOSE int inner_parent = transfer_open_parent(survey->upper, path, &name);
    AUTO_CLOSE int outer_parent = transfer_open_parent(survey->real, path, &name);
    struct stat inner;
    struct stat outer;
    if (fstatat(inner_parent, name, &inner, AT_SYMLINK_NOFOLLOW) == 0 &&
        fstatat(outer_parent, name, &outer, AT_SYMLINK_NOFOLLOW) == 0 &&
        units_nanoseconds(outer.st_ctim) >= units_nanoseconds(inner.st_mtim)) {
        /* A microsecond later, since the two may be of the same tick. */
        uint64_t date = units_nanoseconds(outer.st_ctim) + 1000;
        struct timespec dates[] = {{.tv_nsec = UTIME_OMIT}, time_of(date)};
        utimensat(inner_parent, name, dates, AT_SYMLINK_NOFOLLOW);
    }
}

/* Dropping a deletion loses nothing, so a file that the user has put there since wins over it. */
static bool gives_way(const struct change *change)
{
    if (change->kind == CHANGE_DELETION && change->outer == STAMP_ABSENT)
        return true;
    if (change->outer == change->base)
        return false;
    if (change->state == CHANGE_SETTLED || change->implied)
        return true;
    /* One that was saved earlier during the same cell may be the very one that the cell meant. */
    bool saved_later = change->base != STAMP_UNKNOWN || change->outer_date > change->since;
    return change->kind == CHANGE_DELETION && !S_ISDIR(change->outer_mode) && saved_later;
}

/* An overlay goes on using a file that is open, so writes to its name would vanish with it. */
static bool must_stay(const struct workspace *self, struct survey *survey, struct change *change)
{
    return change->kind == CHANGE_FILE &&
           (mirror_update(survey, self->spec, change) ||
            (change->outer == STAMP_ABSENT && transfer_is_open(survey->upper, change->path)));
}

static void follow_host(const struct workspace *self, struct survey *survey,
                        struct outcome *outcome)
{
    bool evicted = false;
    for (size_t i = survey->changes.count; i-- > 0;) {
        struct change *change = &survey->changes.items[i];
        if (!gives_way(change)) {
            if (change->state == CHANGE_HELD && change->outer != change->base) {
                change->state = CHANGE_CONTESTED;
                survey->altered = true;
                outcome_add_contested(outcome, change->path);
            }
        } else if (!must_stay(self, survey, change)) {
            if (change->implied)
                survey_spell_out(survey);
            survey_evict(survey, change);
            evicted = true;
        }
    }
    if (evicted)
        survey_repeat(survey);
}

/* Sums their stamps, and forgets those that are gone. */
static uint64_t stamp_mapped(struct workspace *self)
{
    struct strlist kept = {0};
    uint64_t sum = 0;
    for (size_t i = 0; i < self->mapped.count; i++) {
        AUTO_CLOSE int file = transfer_open(self->upper, self->mapped.items[i], O_PATH);
        struct stat status;
        if (file >= 0 && fstat(file, &status) == 0) {
            strlist_add(&kept, self->mapped.items[i]);
            sum += stamp_of(&status);
        }
    }
    strlist_free(&self->mapped);
    self->mapped = kept;
    return sum;
}

/* 0 if either has changed so lately that a further change might not show. */
static uint64_t stamp_tops(const struct workspace *self)
{
    struct stat inner;
    struct stat outer;
    if (fstat(self->upper, &inner) < 0 || fstat(self->real, &outer) < 0 ||
        GREATER(units_nanoseconds(inner.st_ctim), units_nanoseconds(outer.st_ctim)) +
                STAMP_DATE_LAG >
            units_date() ||
        !inner.st_ctim.tv_nsec || !outer.st_ctim.tv_nsec) /* dates in whole seconds */
        return 0;
    return stamp_of(&inner) + stamp_of(&outer);
}

static bool is_quiet(struct workspace *self)
{
    if (self->bare_stamp)
        return self->bare_stamp == stamp_tops(self);
    if (!self->tripwire)
        return false;
    uint64_t before = self->mapped_stamp;
    self->mapped_stamp = stamp_mapped(self);
    return !tripwire_check(self->tripwire) && self->tripwire_laid && before == self->mapped_stamp;
}

static bool begin_survey(struct workspace *self, struct survey *survey, struct outcome *outcome)
{
    struct error error;
    *survey =
        (struct survey){.layer = self->spec->layer, .real = self->real, .tripwire = self->tripwire};
    self->tripwire_laid = self->tripwire != NULL;
    self->bare_stamp = stamp_tops(self);
    if (survey_open(survey, &error) < 0) {
        outcome_add_problem(outcome, error.text);
        self->bare_stamp = 0;
        return false;
    }
    follow_host(self, survey, outcome);
    return true;
}

static void end_survey(struct workspace *self, struct survey *survey, struct outcome *outcome)
{
    struct error error;
    if (survey_save(survey, &error) < 0)
        outcome_add_problem(outcome, error.text);
    else
        move_horizon(self, units_date());
    strlist_free(&self->implied);
    strlist_free(&self->stirred);
    self->unjudged = false;
    if (survey->changes.count || survey->partial)
        self->bare_stamp = 0;
    follow_date(survey, ".");
    for (size_t i = 0; i < survey->changes.count; i++) {
        const struct change *change = &survey->changes.items[i];
        self->unjudged |= change->state == CHANGE_FRESH;
        if (change->implied)
            strlist_add(&self->implied, change->path);
        if (change->kind != CHANGE_FOLDER || !S_ISDIR(change->outer_mode))
            continue;
        follow_date(survey, change->path);
        if (!change->ignored && change->outer_date + STAMP_DATE_LAG > self->refreshed)
            strlist_add(&self->stirred, change->path);
    }
    if (!self->tripwire && survey->changes.count > TRIPWIRE_THRESHOLD)
        self->tripwire = tripwire_new();
    survey_close(survey);
}

static bool shows_deleted_file(const struct workspace *self)
{
    for (size_t i = 0; i < self->implied.count; i++) {
        const char *name;
        AUTO_CLOSE int parent = transfer_open_parent(self->overlay, self->implied.items[i], &name);
        if (parent >= 0 && faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    }
    return false;
}

static void show_uploads(struct workspace *self, struct outcome *outcome)
{
    AUTO_STRLIST struct strlist unseen = {0};
    for (size_t i = 0; i < self->stirred.count; i++)
        mirror_list_unseen(self->real, self->overlay, self->spec, self->stirred.items[i], &unseen);
    struct survey survey;
    if (unseen.count && begin_survey(self, &survey, outcome)) {
        mirror_add(&survey, self->spec, &unseen, outcome);
        end_survey(self, &survey, outcome);
        forget_lookups(self);
    }
    strlist_free(&self->stirred);
}

void workspace_refresh(struct workspace *workspace, struct outcome *outcome)
{
    if (!workspace)
        return;
    struct survey survey;
    uint64_t now = units_date();
    if (is_quiet(workspace))
        move_horizon(workspace, now);
    else if (begin_survey(workspace, &survey, outcome))
        end_survey(workspace, &survey, outcome);
    forget_lookups(workspace);
    if (shows_deleted_file(workspace) && begin_survey(workspace, &survey, outcome)) {
        survey_spell_out(&survey);
        end_survey(workspace, &survey, outcome);
        forget_lookups(workspace);
    }
    show_uploads(workspace, outcome);
    workspace->refreshed = now;
}

void workspace_settle(struct workspace *workspace, bool publish, struct outcome *outcome)
{
    struct survey survey;
    if (!workspace || (is_quiet(workspace) && !workspace->unjudged) ||
        !begin_survey(workspace, &survey, outcome))
        return;
    publisher_judge(&survey, workspace->spec, publish, &workspace->mapped, outcome);
    if (survey.partial && survey.altered && workspace->spec->files == FILES_GUARDED)
        outcome_add_problem(outcome, "some new folders are nested too deep or cannot be read, and "
                                     "what is in them stays in the sandbox");
    end_survey(workspace, &survey, outcome);
}

/* What an earlier sandbox left undecided may be half written. */
static int take_over(struct workspace *self, struct outcome *outcome, struct error *error)
{
    struct survey survey = {.layer = self->spec->layer, .real = self->real};
    self->refreshed = units_date();
    const struct spec *spec = self->spec;
    if ((spec->files == FILES_GUARDED &&
         layer_note_hidden(spec->layer, spec->folder, &spec->hidden, error) < 0) ||
        survey_open(&survey, error) < 0)
        return -EIO;
    tree_remove(survey.lock, LAYER_WORK);
    survey_drop_drafts(&survey);
    survey_spell_out(&survey);
    follow_host(self, &survey, outcome);
    if (spec->files != FILES_RO)
        mirror_foreign_folders(&survey, spec);
    for (size_t i = 0; !spec->restarted && i < survey.changes.count; i++)
        if (survey.changes.items[i].state != CHANGE_FRESH)
            outcome_add_held(outcome, &survey.changes, &survey.changes.items[i]);
    publisher_judge(&survey, spec, false, &self->mapped, outcome);
    end_survey(self, &survey, outcome);
    return 0;
}

struct workspace *workspace_new(const struct spec *spec, struct outcome *outcome,
                                struct error *error)
{
    struct workspace *self = alloc_zeroed(sizeof *self);
    *self = (struct workspace){.spec = spec, .overlay = -1, .refresher = -1};
    AUTO_FREE char *upper = alloc_format("%s/" LAYER_UPPER, spec->layer);
    self->upper = open(upper, O_PATH | O_CLOEXEC);
    self->real = open(spec->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    self->mounted = self->real < 0 ? -1 : layer_claim_mount(spec->layer, true);
    if (self->mounted < 0)
        error_errno(error, "cannot open the working folder %s and its changes", spec->folder);
    else if (take_over(self, outcome, error) == 0)
        return self;
    workspace_free(self);
    return NULL;
}

void workspace_attach(struct workspace *workspace, int overlay, int refresher)
{
    if (!workspace)
        return;
    workspace->overlay = overlay;
    workspace->refresher = refresher;
}

void workspace_free(struct workspace *workspace)
{
    if (!workspace)
        return;
    tripwire_free(workspace->tripwire);
    strlist_free(&workspace->mapped);
    strlist_free(&workspace->implied);
    strlist_free(&workspace->stirred);
    alloc_close_at(&workspace->mounted);
    alloc_close_at(&workspace->real);
    alloc_close_at(&workspace->upper);
    free(workspace);
}
