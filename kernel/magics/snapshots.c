#include "kernel/magics/snapshots.h"

#include "common/name.h"
#include "kernel/history/io_log.h"
#include "kernel/journal/kernel_events.h"

#include <inttypes.h>

#define MAX_SHOWN_SIZE 100
#define MAX_LISTED 20

static const struct snapshot *find(const struct history *history, struct slice name,
                                   struct call_result *result)
{
    const struct snapshot *found = branches_find_snapshot(history, name);
    if (found)
        return found;
    struct buffer *out = call_result_fail(result);
    buffer_printf(out, "%s",
                  name.size ? "there is no snapshot '" : "this takes the name of a snapshot");
    buffer_append_masked(out, slice_head(name, MAX_SHOWN_SIZE));
    buffer_printf(out, "%s; %s", name.size ? "'" : "",
                  history->snapshot_count ? "the latest are " : "none has been taken");
    for (uint32_t i = 0; i < LESSER(history->snapshot_count, MAX_LISTED); i++)
        buffer_printf(out, "%s%s", i ? ", " : "",
                      history->snapshots[history->snapshot_count - 1 - i].name);
    return NULL;
}

/* Taking */

static void delete_snapshot(struct undo *undo, struct slice name, struct call_result *result)
{
    const struct snapshot *found = find(undo->history, name, result);
    if (!found)
        return;
    buffer_printf(&result->text, "Deleted the snapshot %s.\n", found->name);
    checkpoints_drop_snapshot(undo->recovery->checkpoints, found->note);
    kernel_events_note_snapshot(undo->recovery->journal, SNAPSHOT_DELETE, name);
}

/* The caller frees it. */
static char *choose_name(const struct history *history, struct slice given)
{
    for (uint32_t number = history->snapshot_count + 1; !given.size; number++) {
        AUTO_FREE char *name = alloc_format("snapshot-%u", number);
        if (!branches_find_snapshot(history, slice_of(name)))
            return alloc_string(name);
    }
    AUTO_BUFFER masked = {0};
    buffer_append_masked(&masked, slice_head(given, MAX_SHOWN_SIZE));
    return alloc_string(buffer_string(&masked));
}

static int check(const struct history *history, const char *name, struct error *error)
{
    if (*name == '-')
        return error_set(error, "`%%redoubt snapshot` takes a name, or --delete and a name");
    if (name_check(name, error) < 0)
        return error_wrap(error, "a snapshot's name");
    if (history->snapshot_count < BRANCHES_MAX_SNAPSHOTS ||
        branches_find_snapshot(history, slice_of(name)))
        return 0;
    return error_set(
        error, "there are %d snapshots already; `%%redoubt snapshot --delete NAME` removes one",
        BRANCHES_MAX_SNAPSHOTS);
}

static void copy_files(struct undo *undo, struct hold *hold)
{
    const struct history *history = undo->history;
    struct strlist others = {0};
    for (uint32_t i = 0; i < history->snapshot_count; i++)
        strlist_adopt(
            &others,
            alloc_format("%" PRIu64, history->executions[history->snapshots[i].note].file_mark));
    hold_take_step(hold, &undo->files, undo->recovery->process, STEP_SNAPSHOT, 0, others);
}

static uint32_t record(struct undo *undo, const char *name, uint64_t mark)
{
    struct recovery *recovery = undo->recovery;
    const struct snapshot *replaced = branches_find_snapshot(undo->history, slice_of(name));
    uint32_t note = undo->history->count;
    if (replaced)
        checkpoints_drop_snapshot(recovery->checkpoints, replaced->note);
    kernel_events_note_snapshot(recovery->journal, SNAPSHOT_TAKE, slice_of(name));
    undo->history->executions[note].file_mark = mark;
    checkpoints_keep_for_snapshot(recovery->checkpoints, note);
    return note;
}

static void describe(struct undo *undo, uint32_t note, struct buffer *out)
{
    struct checkpoints *checkpoints = undo->recovery->checkpoints;
    const char *name = undo->history->snapshots[undo->history->snapshot_count - 1].name;
    buffer_printf(out, "Took the snapshot %s. `%%redoubt rollback %s` returns to it.", name, name);
    if (!checkpoints_hold_snapshot(checkpoints, note))
        buffer_printf(out, " It has no checkpoint%s%s, so saved values and replay stand in.",
                      buffer_size(&checkpoints->blocker) ? ", since " : "",
                      buffer_string(&checkpoints->blocker));
    if (policy_writes_real_files(undo->policy))
        buffer_printf(out, " Files under --files rw or in a writable --mount are no part of it.");
    buffer_printf(out, "\n");
}

bool snapshots_take(struct undo *undo, struct hold *hold, struct slice words,
                    struct call_result *result)
{
    AUTO_FREE char *name = choose_name(undo->history, words);
    struct error error;
    if (slice_skip(&words, "--delete ")) {
        delete_snapshot(undo, words, result);
        return true;
    }
    if (!hold->has_begun && check(undo->history, name, &error) < 0) {
        buffer_printf(call_result_fail(result), "%s", error.text);
        return true;
    }
    enum hold_stage stage = hold_advance(hold, undo->recovery, checkpoints_fork_for_snapshot);
    if (stage == HOLD_WANTS_FILES)
        copy_files(undo, hold);
    if (stage != HOLD_OVER)
        return false;
    if (buffer_size(&undo->files.failure))
        buffer_printf(call_result_fail(result), "no snapshot was taken: %s",
                      buffer_string(&undo->files.failure));
    else
        describe(undo, record(undo, name, hold->mark), &result->text);
    *hold = (struct hold){0};
    return true;
}

/* Rolling back */

/* Only its own sandbox has the files of a snapshot, and the earlier versions of the project's. */
static bool has_lost_files(const struct history *history, const struct snapshot *snapshot)
{
    if (history->executions[snapshot->note].file_mark)
        return false;
    for (uint32_t i = history->epoch; i < history->count; i++) {
        const struct execution *execution = &history->executions[i];
        if (!execution->file_mark && (execution->is_upload || io_log_has_write(execution) ||
                                      execution->event.kind == EVENT_FATAL))
            return true;
    }
    return false;
}

void snapshots_roll_back(struct undo *undo, struct slice words, struct call_result *result)
{
    struct history *history = undo->history;
    struct recovery *recovery = undo->recovery;
    const struct snapshot *snapshot = find(history, words, result);
    buffer_clear(&undo->files.failure);
    if (!snapshot)
        return;
    if (has_lost_files(history, snapshot)) {
        buffer_printf(call_result_fail(result),
                      "the files of the snapshot %s are gone, since it is from before the kernel "
                      "was killed, moved or forked. Nothing has changed",
                      snapshot->name);
        return;
    }
    uint32_t note = snapshot->note;
    bool was_behind = !history->executions[note].undone;
    buffer_printf(&result->text, "Rolled back to the snapshot %s.\n", snapshot->name);
    undo_forget_redo(undo);
    recovery_give_up_take_over(recovery);
    restore_report_free(recovery->report);
    kernel_events_note_snapshot(recovery->journal, SNAPSHOT_ROLL_BACK, words);
    checkpoints_roll_back(recovery->checkpoints, note, was_behind);
    /* The files follow once the worker is dead, so that none of its threads writes after that. */
    file_undo_owe(&undo->files, STEP_ROLL_BACK, history->executions[note].file_mark,
                  (struct strlist){0});
    recovery_want_none(recovery);
    undo->variables->since = 0;
    undo->stage = UNDO_SWAPPING;
    process_stop(recovery->process);
}

void snapshots_conclude_rollback(const struct undo *undo, struct call_result *result)
{
    struct slice failure = buffer_slice(&undo->files.failure);
    if (!failure.size)
        return;
    buffer_clear(&result->text);
    buffer_printf(call_result_fail(result),
                  "the variables are as in the snapshot, but not all files: %.*s",
                  SLICE_ARGS(failure));
}

/* Listing */

/* The count of the latest cell on the way to that execution, or 0. */
static uint32_t find_count(const struct history *history, uint32_t index)
{
    for (uint32_t number = index + 1; number; number = history->executions[number - 1].parent)
        if (history->executions[number - 1].event.flags & EVENT_IN_HISTORY)
            return history->executions[number - 1].event.count;
    return 0;
}

/* The latest snapshot on the way to 1 + that execution, or NULL. */
static const char *find_base(const struct history *history, uint32_t number)
{
    for (; number; number = history->executions[number - 1].parent)
        for (uint32_t i = 0; history->executions[number - 1].event.kind == EVENT_NOTE &&
                             i < history->snapshot_count;
             i++)
            if (history->snapshots[i].note == number - 1)
                return history->snapshots[i].name;
    return NULL;
}

void snapshots_list(struct checkpoints *checkpoints, struct buffer *out)
{
    const struct history *history = checkpoints->history;
    const char *present = find_base(history, history->count);
    buffer_printf(
        out, "%s",
        history->snapshot_count ? "" : "No snapshots yet. `%redoubt snapshot NAME` takes one.\n");
    for (const struct snapshot *each = history->snapshots;
         each < history->snapshots + history->snapshot_count; each++) {
        const char *base = find_base(history, history->executions[each->note].parent);
        buffer_printf(out, "%s: after execution %u%s%s; %s%s\n", each->name,
                      find_count(history, each->note), base ? ", from " : "", base ? base : "",
                      has_lost_files(history, each) ? "its files are gone"
                      : checkpoints_hold_snapshot(checkpoints, each->note)
                          ? "in memory"
                          : "by saved values and replay",
                      each->name == present ? "; the present state comes from it" : "");
    }
}
