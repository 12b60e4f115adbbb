#include "sandbox/workspace/workspace.h"

#include "common/path.h"
#include "sandbox/tree.h"
#include "sandbox/workspace/layer.h"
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
    uint64_t surveyed;
    struct tripwire *tripwire;
    bool tripwire_laid;
    bool unjudged; /* the last survey left fresh changes */
    struct strlist mapped;
    uint64_t mapped_stamp;
    struct strlist implied; /* deletions that the overlay may not know of */
};

/* An overlay remembers each lookup, failed ones too. Reconfiguring it drops those not in use. */
static void forget_lookups(const struct workspace *self)
{
    fsconfig(self->refresher, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

/* Python lists a folder again only if its date has changed, and the sandbox sees the inner one's.
 */
static void follow_date(const struct survey *survey, const char *path)
{
    const char *name;
    AUTO_CLOSE int inner_parent = transfer_open_parent(survey->upper, path, false, &name);
    AUTO_CLOSE int outer_parent = transfer_open_parent(survey->real, path, false, &name);
    struct stat inner;
    struct stat outer;
    if (fstatat(inner_parent, name, &inner, AT_SYMLINK_NOFOLLOW) == 0 &&
        fstatat(outer_parent, name, &outer, AT_SYMLINK_NOFOLLOW) == 0 &&
        units_nanoseconds(outer.st_ctim) >= units_nanoseconds(inner.st_mtim)) {
        /* A microsecond later, since the two may be of the same tick. */
        uint64_t date = units_nanoseconds(outer.st_ctim) + 1000;
        struct timespec dates[] = {{.tv_nsec = UTIME_OMIT},
                                   {(time_t)(date / 1000000000), (long)(date % 1000000000)}};
        utimensat(inner_parent, name, dates, AT_SYMLINK_NOFOLLOW);
    }
}

/* A copy must not give the sandbox what it could not have read itself. */
static bool is_visible(const struct workspace *self, const char *relative, int outer)
{
    AUTO_FREE char *path = alloc_format("%s/%s", self->spec->folder, relative);
    struct stat file;
    struct stat folder;
    return !spec_hides(self->spec, path) && fstat(outer, &file) == 0 &&
           fstat(self->real, &folder) == 0 && file.st_dev == folder.st_dev &&
           file.st_uid == folder.st_uid;
}

/* In place, so that it also reaches code that has the file open. */
static bool pull(const struct workspace *self, struct survey *survey, struct change *change)
{
    AUTO_CLOSE int outer = transfer_open(survey->real, change->path, O_RDONLY);
    AUTO_CLOSE int inner = outer < 0 || change->shared || !is_visible(self, change->path, outer)
                               ? -1
                               : transfer_open(survey->upper, change->path, O_WRONLY);
    struct stat status;
    if (inner < 0 || transfer_copy(outer, inner) < 0 ||
        fchmod(inner, change->outer_mode & ACCESSPERMS) < 0 || fstat(inner, &status) < 0)
        return false;
    change->inner = stamp_of(&status);
    survey_settle(survey, change);
    return true;
}

/* Dropping a deletion loses nothing, so a file that the user has put there since wins over it. */
static bool gives_way(const struct change *change)
{
    if (change->kind == CHANGE_DELETION && change->outer == STAMP_ABSENT)
        return true;
    if (change->outer == change->base)
        return false;
    return change->state == CHANGE_SETTLED ||
           (change->kind == CHANGE_DELETION && (!S_ISDIR(change->outer_mode) || change->implied));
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
        } else if (change->kind != CHANGE_FILE || !pull(self, survey, change)) {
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
    AUTO_FREE char *path = alloc_format("%s/" LAYER_UPPER, self->spec->layer);
    AUTO_CLOSE int upper = self->mapped.count ? open(path, O_PATH | O_CLOEXEC) : -1;
    struct strlist kept = {0};
    uint64_t sum = 0;
    for (size_t i = 0; i < self->mapped.count; i++) {
        AUTO_CLOSE int file = transfer_open(upper, self->mapped.items[i], O_PATH);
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

static bool is_quiet(struct workspace *self)
{
    if (!self->tripwire)
        return false;
    uint64_t before = self->mapped_stamp;
    self->mapped_stamp = stamp_mapped(self);
    return !tripwire_check(self->tripwire) && self->tripwire_laid && before == self->mapped_stamp;
}

static bool begin_survey(struct workspace *self, struct survey *survey, struct outcome *outcome)
{
    struct error error;
    *survey = (struct survey){.layer = self->spec->layer,
                              .real = self->real,
                              .horizon = self->surveyed,
                              .tripwire = self->tripwire};
    self->surveyed = units_date();
    self->tripwire_laid = self->tripwire != NULL;
    if (survey_open(survey, &error) < 0) {
        outcome_add_problem(outcome, error.text);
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
    strlist_free(&self->implied);
    self->unjudged = false;
    follow_date(survey, ".");
    for (size_t i = 0; i < survey->changes.count; i++) {
        const struct change *change = &survey->changes.items[i];
        self->unjudged |= change->state == CHANGE_FRESH;
        if (change->implied)
            strlist_add(&self->implied, change->path);
        else if (change->kind == CHANGE_FOLDER && S_ISDIR(change->outer_mode))
            follow_date(survey, change->path);
    }
    if (!self->tripwire && survey->changes.count > TRIPWIRE_THRESHOLD)
        self->tripwire = tripwire_new();
    survey_close(survey);
}

static bool shows_deleted_file(const struct workspace *self)
{
    for (size_t i = 0; i < self->implied.count; i++) {
        const char *name;
        AUTO_CLOSE int parent =
            transfer_open_parent(self->overlay, self->implied.items[i], false, &name);
        if (parent >= 0 && faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    }
    return false;
}

void workspace_refresh(struct workspace *workspace, struct outcome *outcome)
{
    if (!workspace)
        return;
    struct survey survey;
    uint64_t now = units_date();
    if (is_quiet(workspace))
        workspace->surveyed = now;
    else if (begin_survey(workspace, &survey, outcome))
        end_survey(workspace, &survey, outcome);
    forget_lookups(workspace);
    if (shows_deleted_file(workspace) && begin_survey(workspace, &survey, outcome)) {
        survey_spell_out(&survey);
        end_survey(workspace, &survey, outcome);
        forget_lookups(workspace);
    }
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
    self->surveyed = units_date();
    if (survey_open(&survey, error) < 0)
        return -EIO;
    tree_remove(survey.lock, LAYER_WORK);
    survey_spell_out(&survey);
    follow_host(self, &survey, outcome);
    for (size_t i = 0; !self->spec->restarted && i < survey.changes.count; i++)
        if (survey.changes.items[i].state != CHANGE_FRESH)
            outcome_add_held(outcome, &survey.changes, &survey.changes.items[i]);
    publisher_judge(&survey, self->spec, false, &self->mapped, outcome);
    end_survey(self, &survey, outcome);
    return 0;
}

struct workspace *workspace_new(const struct spec *spec, struct outcome *outcome,
                                struct error *error)
{
    struct workspace *self = alloc_zeroed(sizeof *self);
    *self = (struct workspace){.spec = spec, .overlay = -1, .refresher = -1};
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
    alloc_close_at(&workspace->mounted);
    alloc_close_at(&workspace->real);
    free(workspace);
}
