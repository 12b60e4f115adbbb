#include "kernel/output/summary.h"

#include "kernel/history/staleness.h"
#include "kernel/output/notice.h"
#include "kernel/planning/healing.h"

#define NOTICEABLE_WAIT (2 * SECOND)
#define MAX_LISTED 20

static struct indexes counts_of(const struct history *history, const struct indexes *executions)
{
    struct indexes counts = {0};
    for (size_t i = 0; i < executions->count; i++)
        if (history_is_numbered(&history->executions[executions->items[i]]))
            indexes_add(&counts, history->executions[executions->items[i]].event.count);
    indexes_sort(&counts);
    return counts;
}

void summary_append_counts(const struct history *history, const struct indexes *executions,
                           struct buffer *out)
{
    AUTO_INDEXES counts = counts_of(history, executions);
    buffer_printf(out, "%s",
                  !counts.count       ? "earlier code"
                  : counts.count == 1 ? "execution "
                                      : "executions ");
    for (size_t first = 0, last = 0, listed = 0; first < counts.count; first = ++last) {
        if (listed++ == MAX_LISTED) {
            buffer_printf(out, " and %zu more", counts.count - first);
            return;
        }
        while (last + 1 < counts.count && counts.items[last + 1] == counts.items[last] + 1)
            last++;
        buffer_printf(out, "%s%u", first ? ", " : "", counts.items[first]);
        if (last > first)
            buffer_printf(out, "-%u", counts.items[last]);
    }
}

void summary_append_names(const struct strlist *names, struct buffer *out)
{
    for (size_t i = 0; i < names->count && i < MAX_LISTED; i++) {
        buffer_printf(out, "%s", i ? ", " : "");
        buffer_append_masked(out, slice_of(names->items[i]));
    }
    if (names->count > MAX_LISTED)
        buffer_printf(out, " and %zu more", names->count - MAX_LISTED);
}

static void append_list(const char *label, const struct strlist *names, struct buffer *out)
{
    if (!names->count)
        return;
    buffer_printf(out, "%s: ", label);
    summary_append_names(names, out);
    buffer_printf(out, ". ");
}

static void append_subject(const struct execution *execution, struct buffer *out)
{
    if (history_is_numbered(execution))
        buffer_printf(out, "Execution %u", execution->event.count);
    else
        buffer_printf(out, "An unnumbered execution");
}

static void append_irregular_steps(const struct history *history,
                                   const struct restore_report *report, struct buffer *out)
{
    for (size_t i = 0; i < report->skipped.count && i < MAX_LISTED; i++) {
        const struct execution *execution = &history->executions[report->skipped.items[i]];
        append_subject(execution, out);
        buffer_printf(out,
                      execution->unrepeatable && slice_equals(execution->irreproducible, "beside")
                          ? " was left out because it ran at the same time as other code. "
                      : execution->unrepeatable
                          ? " was left out because it crashed or hung when re-run. "
                      : execution->event.undisturbed
                          ? " ran only up to the statement that had been interrupted. "
                          : " was left out because it had been interrupted. ");
    }
    for (size_t i = 0; i < report->diverged.count && i < MAX_LISTED; i++) {
        const struct execution *execution = &history->executions[report->diverged.items[i]];
        append_subject(execution, out);
        buffer_printf(out, execution->event.flags & EVENT_FAILED
                               ? " had failed, but ran to its end this time. "
                               : " failed this time, so part of it did not run. ");
    }
}

void summary_outlook(const struct history *history, bool has_checkpoint, struct buffer *out)
{
    bool any = false;
    for (uint32_t i = 1; i < history->key_count; i++)
        any |= history->keys[i].kind == KEY_NAME && history->keys[i].current;
    buffer_printf(
        out, !any ? "No earlier cell had left any variables, so none were lost."
             : has_checkpoint
                 ? "Your variables come back as they were before it, from a checkpoint."
                 : "Your variables come back as they were before it, each when a cell needs it.");
}

void summary_forecast(const struct history *history, const struct plan *plan, struct buffer *out)
{
    if (plan->duration < NOTICEABLE_WAIT)
        return;
    AUTO_INDEXES executions = {0};
    for (size_t i = 0; i < plan->count; i++)
        if (plan->steps[i].run && !plan->steps[i].skips)
            indexes_add(&executions, plan->steps[i].execution);
    buffer_printf(out, "Restoring your variables: re-running ");
    summary_append_counts(history, &executions, out);
    buffer_printf(out, ", which took %s the first time.",
                  units_time(plan->duration / SECOND * SECOND).text);
}

void summary_progress(const struct history *history, const struct plan *plan, size_t step,
                      struct buffer *out)
{
    const struct execution *execution = &history->executions[plan->steps[step].execution];
    if (plan->count < 2 || execution->event.duration < NOTICEABLE_WAIT)
        return;
    append_subject(execution, out);
    buffer_printf(out, " is being re-run (step %zu of %zu, %s the first time).", step + 1,
                  plan->count, units_time(execution->event.duration / SECOND * SECOND).text);
}

static void append_lost(const struct history *history, const struct strlist *names,
                        struct buffer *out)
{
    append_list("Lost", names, out);
    for (size_t i = 0; i < names->count; i++) {
        if (history->keys[history_find_key(history, slice_of(names->items[i]))].lost) {
            buffer_printf(out, "Using %s raises StateLost, which says why. ",
                          names->count == 1 ? "it" : "one");
            return;
        }
    }
}

static void append_background(const struct restore_report *report, struct buffer *out)
{
    if (report->left_running)
        buffer_printf(out, "Threads or processes were started again and still run, so they may "
                           "repeat what they wrote. ");
    append_list("Open files that have been set back", &report->files, out);
    if (report->processes_ended)
        buffer_printf(out, "The processes that earlier cells left running %s. ",
                      report->from_checkpoint ? "have been ended" : "are not in this fork");
    if (report->tasks_set_back)
        buffer_printf(out, "Threads and tasks go on from where they were at the checkpoint. ");
}

void summary_result(const struct history *history, const struct restore_report *report,
                    struct buffer *out)
{
    if (report->from_checkpoint && !report->on_purpose) {
        buffer_printf(out, "Restored your variables from a checkpoint");
        if (report->replayed.count && !report->restored.count) {
            buffer_printf(out, " and by re-running ");
            summary_append_counts(history, &report->replayed, out);
        }
        buffer_printf(out, ". ");
    }
    if (report->restored.count) {
        buffer_printf(out, "Restored ");
        summary_append_names(&report->restored, out);
        buffer_printf(out, "%s%s", report->loaded.count ? " from saved values" : "",
                      !report->replayed.count ? ""
                      : report->loaded.count  ? " and by re-running "
                                              : " by re-running ");
        if (report->replayed.count)
            summary_append_counts(history, &report->replayed, out);
        buffer_printf(out, ". ");
    }
    append_irregular_steps(history, report, out);
    append_lost(history, &report->lost, out);
    append_list("Came back different", &report->changed, out);
    append_list("Could not be checked", &report->unverified, out);
    append_background(report, out);
}

void summary_headline(const struct restore_report *report, struct buffer *out)
{
    if (report->changed.count || report->unverified.count || report->left_running)
        return;
    if (report->lost.count) {
        buffer_printf(out, "Could not bring back ");
        summary_append_names(&report->lost, out);
        buffer_printf(out, ".");
    } else if (report->from_checkpoint) {
        buffer_printf(out, "Your variables are back.");
    } else if (report->restored.count) {
        buffer_printf(out, "Brought back ");
        summary_append_names(&report->restored, out);
        buffer_printf(out, ".");
    }
}

void summary_suggestion(const struct history *history, uint32_t key, struct buffer *out)
{
    static const char *const reasons[] = {
        [BLOCKER_NONE] = "It can run now: run it again.",
        [BLOCKER_OTHER_ERROR] = "Fix it and run it again.",
        [BLOCKER_DELETED] = "Its cell has been deleted.",
        [BLOCKER_EFFECTS] = "It is not re-run for you, since it had already changed something.",
        [BLOCKER_ORDER] = "It is not re-run for you, since a name that it reads has changed "
                          "since, or comes from a cell that never finished.",
        [BLOCKER_OUTSIDE] = "It is not re-run for you, since it writes a file, uses the network "
                            "or uses what a later cell has changed.",
        [BLOCKER_EARLIER] = "It is not re-run for you, since an earlier cell that failed too might "
                            "change what it uses. Run them in order.",
        [BLOCKER_UPSTREAM] = "What it lacked is still missing.",
    };
    AUTO_INDEXES executions = {0};
    enum blocker blocker = healing_plan(history, key, &executions);
    if (blocker == BLOCKER_NO_CELL)
        return;
    append_subject(&history->executions[history->keys[key].failed_writer - 1], out);
    buffer_printf(out, " would have bound ");
    buffer_append_masked(out, slice_of(history->keys[key].name));
    buffer_printf(out, ", but failed. %s", reasons[blocker]);
}

static json_t *to_array(const struct strlist *names)
{
    json_t *array = json_array();
    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(array, json_string(names->items[i]));
    return array;
}

json_t *summary_list_counts(const struct history *history, const struct indexes *executions)
{
    AUTO_INDEXES counts = counts_of(history, executions);
    json_t *array = json_array();
    for (size_t i = 0; i < counts.count; i++)
        json_array_append_new(array, json_integer(counts.items[i]));
    return array;
}

/* Takes over `keys`. */
static json_t *to_names(const struct history *history, struct indexes keys)
{
    AUTO_STRLIST names = {0};
    indexes_sort(&keys);
    history_list_names(history, &keys, &names);
    indexes_free(&keys);
    return to_array(&names);
}

/* Of the hidden state that it has changed, what decides which files and programs are found. */
static json_t *list_settings(const struct history *history, const struct execution *execution)
{
    json_t *array = json_array();
    FOR_RANGE (i, execution->versions) {
        const struct key *key = &history->keys[history->versions[i].key];
        if (key->kind == KEY_STATE && !execution->undone && !execution->same_state &&
            (!strncmp(key->name, "os.", 3) || !strcmp(key->name, "sys.path")))
            json_array_append_new(array, json_string(key->name));
    }
    return array;
}

json_t *summary_metadata(const struct reply_metadata *parts)
{
    static const struct restore_report no_report;
    static const struct execution no_execution;
    static const struct status_report no_status;
    static const struct history no_history;
    const struct history *history = parts->history ? parts->history : &no_history;
    const struct restore_report *report = parts->report ? parts->report : &no_report;
    const struct execution *execution = parts->execution ? parts->execution : &no_execution;
    struct indexes reads = {0};
    struct indexes writes = {0};
    AUTO_STRLIST stale = {0};
    for (uint32_t i = execution->inputs.first; i < execution->named_inputs_end; i++)
        if (history->inputs[i].version)
            indexes_add(&reads, history->inputs[i].key);
    for (uint32_t i = execution->first_named_version; i < execution->versions.end; i++)
        if (!execution->undone)
            indexes_add(&writes, history->versions[i].key);
    staleness_list_names(history, &stale);
    json_t *metadata =
        json_pack("{s:o, s:o, s:[s*, s*, s*], s:o, s:o, s:o, s:o, s:o, s:o}", "reads",
                  to_names(history, reads), "writes", to_names(history, writes), "restored",
                  report->from_checkpoint ? "checkpoint" : NULL,
                  report->loaded.count ? "saved" : NULL, report->replayed.count ? "replay" : NULL,
                  "replayed", summary_list_counts(history, &report->replayed), "healed",
                  summary_list_counts(history, &report->healed), "lost", to_array(&report->lost),
                  "changed", to_array(&report->changed), "unverified",
                  to_array(&report->unverified), "stale", to_array(&stale));
    json_auto_t *settings = list_settings(history, execution);
    if (json_array_size(settings))
        json_object_set(metadata, "settings", settings);
    notice_set_metadata(metadata, parts->status ? parts->status : &no_status, parts->wall_time);
    return metadata;
}
