#include "kernel/session/pausing.h"

#include "kernel/journal/journal_folder.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/planning/graft.h"
#include "kernel/planning/undo_plan.h"

static int export(struct pausing *self, struct undo *undo, const struct job *job,
                  struct error *error)
{
    const struct journal *journal = undo->recovery->journal;
    AUTO_STRLIST stores = {0};
    if (job->kind == JOB_FORK && policy_writes_real_files(undo->policy))
        return error_set(
            error,
            "a fork's files could not be its own under --files rw or with a writable --mount");
    for (uint32_t i = 0; job->kind == JOB_FORK && i < job->count; i++) {
        char *folder = journal->make_fork(journal, error);
        if (!folder)
            return -EIO;
        strlist_adopt(&self->folders, folder);
        strlist_adopt(&stores, alloc_format("%s/" EXPORTED, folder));
    }
    if (job->kind == JOB_PAUSE && journal->is_shared)
        strlist_add(&stores, journal->exported);
    if (stores.count)
        file_undo_owe(&undo->files, STEP_EXPORT, job->kind == JOB_FORK, stores);
    stores = (struct strlist){0};
    return 0;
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

int pausing_serve(struct pausing *self, struct undo *undo, const struct job *job, json_t *reply,
                  struct error *error)
{
    struct recovery *recovery = undo->recovery;
    if (self->has_begun)
        return conclude(self, undo, job, reply, error);
    /* All that is to be saved has to be on disk. */
    if (!recovery->owed && recovery->checkpoints->unsaved)
        checkpoints_fork(recovery->checkpoints, URGENCY_NOW);
    if (checkpoints_are_busy(recovery->checkpoints))
        return 0;
    buffer_clear(&undo->files.failure);
    if ((job->kind == JOB_ADOPT ? adopt(self, undo, job, error) : export(self, undo, job, error)) <
        0)
        return -EINVAL;
    self->has_begun = true;
    return file_undo_proceed(&undo->files, recovery->process)
               ? 0
               : conclude(self, undo, job, reply, error);
}

void pausing_free(struct pausing *self, const struct journal *journal)
{
    for (size_t i = 0; i < self->folders.count; i++)
        journal->remove(self->folders.items[i]);
    strlist_free(&self->folders);
}
