#include "kernel/session/pausing.h"

#include "kernel/journal/journal_folder.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/planning/graft.h"
#include "kernel/planning/undo_plan.h"

static int make_forks(struct pausing *self, struct undo *undo, const struct job *job,
                      struct error *error)
{
    const struct journal *journal = undo->recovery->journal;
    AUTO_STRLIST waiting = {0};
    if (policy_writes_real_files(undo->policy))
        return error_set(
            error,
            "a fork's files could not be its own under --files rw or with a writable --mount");
    /* A shared folder may be on another machine, where a dump is slow and of no use. */
    self->dumps =
        recovery_list_waiting(undo->recovery, &waiting) && job->with_memory && !journal->is_shared;
    for (uint32_t i = 0; i < job->count; i++) {
        char *folder = journal->make_fork(journal, &waiting, error);
        if (!folder)
            return -EIO;
        strlist_adopt(&self->folders, folder);
    }
    return 0;
}

/* Returns false while it waits for the worker or the launcher. */
static bool fill_forks(struct pausing *self, struct undo *undo, struct hold *hold)
{
    enum hold_stage stage =
        hold_advance(hold, undo->recovery, self->dumps ? checkpoints_request_dump : NULL);
    if (stage != HOLD_WANTS_FILES)
        return stage == HOLD_OVER;
    struct strlist stores = {0};
    for (size_t i = 0; i < self->folders.count; i++)
        strlist_adopt(&stores, alloc_format("%s/" EXPORTED, self->folders.items[i]));
    hold_take_step(hold, &undo->files, undo->recovery->process, STEP_EXPORT,
                   hold->is_held ? EXPORT_WITH_DUMP : EXPORT_WITH_SAVED_VALUES, stores);
    return false;
}

static void export_for_pause(struct undo *undo)
{
    const struct journal *journal = undo->recovery->journal;
    struct strlist stores = {0};
    if (!journal->is_shared)
        return;
    strlist_add(&stores, journal->exported);
    file_undo_owe(&undo->files, STEP_EXPORT, EXPORT_FILES, stores);
}

/* Adds the name of each file of its saved values, and the one that it is to have here. */
static void list_saved(const struct history *theirs, const struct execution *its, uint32_t serial,
                       struct strlist *words)
{
    uint32_t units = 0;
    FOR_RANGE (i, its->members)
        units |= 1U << theirs->members[i].unit;
    for (unsigned unit = 0; unit < HISTORY_MAX_UNITS; unit++) {
        if (!(units & 1U << unit))
            continue;
        strlist_adopt(words, alloc_format("%u-%u", its->serial, unit));
        strlist_adopt(words, alloc_format("%u-%u", serial, unit));
    }
}

static void graft_history(struct undo *undo, const struct history *theirs, struct strlist *words)
{
    struct history *history = undo->history;
    struct journal *journal = undo->recovery->journal;
    CLEANUP(graft_free) struct graft graft;
    AUTO_BUFFER effects = {0};
    struct event event;
    graft_begin(&graft, history, theirs);
    undo_forget_redo(undo);
    if (graft.first_lost < history->count)
        undo_take_back(undo, graft.first_lost);
    uint32_t first = history->count;
    for (const struct execution *its; (its = graft_next(&graft, &event, &effects));) {
        AUTO_BUFFER findings = {0};
        list_saved(theirs, its, history->count, words);
        journal_record(journal, &event);
        /* No checkpoint is to catch up by running it, since it may be slow or need files. */
        history->executions[history->count - 1].is_volatile = true;
        graft_append_findings(&graft, its, &findings);
        kernel_events_record(journal, &findings);
    }
    if (first == history->count)
        return;
    undo_plan_list_keys(history, first, &undo->recovery->retracted);
    if (!undo->recovery->untold)
        undo->recovery->untold = first + 1;
    undo->stage = UNDO_OWED;
    undo->variables->since = 0;
}

static int adopt(struct pausing *self, struct undo *undo, const struct job *job,
                 struct error *error)
{
    const struct journal *journal = undo->recovery->journal;
    CLEANUP(history_free) struct history theirs;
    AUTO_FREE char *id = slice_copy(job->fork);
    struct strlist words = {0};
    history_init(&theirs);
    if (policy_writes_real_files(undo->policy))
        return error_set(error,
                         "a session under --files rw or with a writable --mount has no forks");
    char *folder = journal->read_fork(journal, id, &theirs, error);
    if (!folder)
        return -EINVAL;
    strlist_adopt(&self->folders, folder);
    strlist_adopt(&words, alloc_format("%s/" EXPORTED, folder));
    graft_history(undo, &theirs, &words);
    file_undo_owe(&undo->files, STEP_IMPORT, 0, words);
    return 0;
}

static int conclude(struct pausing *self, struct undo *undo, const struct job *job, json_t *reply,
                    struct error *error)
{
    struct journal *journal = undo->recovery->journal;
    if (buffer_size(&undo->files.failure))
        return error_set(
            error, "%s%s",
            job->kind == JOB_ADOPT ? "the variables are the fork's, but not all files: " : "",
            buffer_string(&undo->files.failure));
    if (job->kind == JOB_PAUSE) {
        journal->pause.mark = undo->files.mark;
        if (journal->note_pause(journal, error) < 0)
            return -EIO;
        journal->is_paused = true;
    } else if (job->kind == JOB_FORK) {
        json_t *ids = json_array();
        for (size_t i = 0; i < self->folders.count; i++)
            json_array_append_new(
                ids, json_string(strrchr(self->folders.items[i], '/') + strlen("/" FORK_PREFIX)));
        json_object_set_new(reply, "forks", ids);
        json_object_set_new(reply, "files",
                            json_string(policy_files_name(journal_files_of_fork(journal))));
        if (job->is_transient)
            strlist_extend(&journal->transient_forks, &self->folders);
        strlist_free(&self->folders);
    }
    return 1;
}

/* Returns 1 once it has begun. */
static int begin(struct pausing *self, struct undo *undo, const struct job *job,
                 struct error *error)
{
    struct recovery *recovery = undo->recovery;
    /* All that is to be saved has to be on disk. */
    if (!recovery->owed && recovery->checkpoints->unsaved)
        checkpoints_fork(recovery->checkpoints, URGENCY_NOW);
    if (checkpoints_are_busy(recovery->checkpoints))
        return 0;
    buffer_clear(&undo->files.failure);
    if (job->kind == JOB_PAUSE)
        export_for_pause(undo);
    else if ((job->kind == JOB_ADOPT ? adopt : make_forks)(self, undo, job, error) < 0)
        return -EINVAL;
    self->has_begun = true;
    return 1;
}

int pausing_serve(struct pausing *self, struct undo *undo, struct hold *hold, const struct job *job,
                  json_t *reply, struct error *error)
{
    int result = self->has_begun ? 1 : begin(self, undo, job, error);
    if (result <= 0)
        return result;
    if (job->kind == JOB_FORK ? !fill_forks(self, undo, hold)
                              : file_undo_proceed(&undo->files, undo->recovery->process))
        return 0;
    return conclude(self, undo, job, reply, error);
}

void pausing_free(struct pausing *self, const struct journal *journal)
{
    for (size_t i = 0; i < self->folders.count; i++)
        journal->remove(self->folders.items[i]);
    strlist_free(&self->folders);
}
