#include "kernel/session/account.h"

#include "kernel/session/notice.h"

#define NOTICEABLE_WAIT (2 * SECOND)
#define MAX_LISTED 20

/* Executions outside the history are a client's hidden helpers, which users know nothing of. */
static json_t *visible_counts(const struct history *history, const struct plan_list *list)
{
    json_t *counts = json_array();
    for (size_t i = 0; i < list->count; i++)
        if (history->executions[list->items[i]].store_history)
            json_array_append_new(counts, json_integer(history->executions[list->items[i]].count));
    return counts;
}

static json_int_t count_at(const json_t *counts, size_t index)
{
    return json_integer_value(json_array_get(counts, index));
}

/* As "executions 1-3, 5". */
static void append_counts(const json_t *counts, struct buffer *out)
{
    size_t size = json_array_size(counts);
    buffer_printf(out, "%s", !size ? "earlier code" : size == 1 ? "execution " : "executions ");
    for (size_t first = 0, last = 0; first < size; first = ++last) {
        while (last + 1 < size && count_at(counts, last + 1) == count_at(counts, last) + 1)
            last++;
        buffer_printf(out, "%s%lld", first ? ", " : "", count_at(counts, first));
        if (last > first)
            buffer_printf(out, "-%lld", count_at(counts, last));
    }
}

static void append_steps(const struct history *history, const struct plan *plan, struct buffer *out)
{
    json_auto_t *counts = visible_counts(history, &plan->steps);
    append_counts(counts, out);
}

static void append_names(const char *label, const struct strlist *names, struct buffer *out)
{
    if (!names->count)
        return;
    buffer_printf(out, " %s: ", label);
    for (size_t i = 0; i < names->count && i < MAX_LISTED; i++)
        buffer_printf(out, "%s%s", i ? ", " : "", names->items[i]);
    if (names->count > MAX_LISTED)
        buffer_printf(out, " and %zu more", names->count - MAX_LISTED);
    buffer_printf(out, ".");
}

static void append_subject(const struct execution *execution, struct buffer *out)
{
    if (execution->store_history)
        buffer_printf(out, " Execution %u", execution->count);
    else
        buffer_printf(out, " An unnumbered execution");
}

static void append_diverged(const struct recovery *recovery, struct buffer *out)
{
    for (size_t i = 0; i < recovery->diverged.count && i < MAX_LISTED; i++) {
        const struct execution *execution =
            &recovery->history->executions[recovery->diverged.items[i]];
        append_subject(execution, out);
        buffer_printf(out, execution->failed ? " had failed, but ran to its end this time."
                                             : " failed this time, so part of it did not run.");
    }
    if (recovery->left_running)
        buffer_printf(out, " Threads or processes were started again and still run, so they may "
                           "repeat what they wrote.");
}

static void append_skipped(const struct recovery *recovery, struct buffer *out)
{
    for (size_t i = 0; i < recovery->plan.skipped.count && i < MAX_LISTED; i++) {
        const struct execution *execution =
            &recovery->history->executions[recovery->plan.skipped.items[i]];
        append_subject(execution, out);
        if (execution->outcome == EXECUTION_UNREPEATABLE)
            buffer_printf(out, " was left out because it crashed or hung when re-run.");
        else if (execution->undisturbed)
            buffer_printf(out, " ran only up to the statement that had been interrupted.");
        else
            buffer_printf(out, " was left out because it had been interrupted.");
    }
}

void account_outlook(const struct history *history, struct buffer *out)
{
    struct plan plan;
    planner_plan(history, &plan);
    if (!history->count) {
        buffer_printf(out, "No earlier cell had left any variables, so none were lost.");
    } else if (!plan.steps.count) {
        buffer_printf(out, "The earlier cells cannot be re-run; the next cell lists the variables "
                           "that are lost.");
    } else {
        buffer_printf(out, "The next cell gets your earlier variables back, by re-running ");
        append_steps(history, &plan, out);
        buffer_printf(out, ".");
    }
    plan_free(&plan);
}

void account_forecast(const struct recovery *recovery, struct buffer *out)
{
    if (recovery->plan.duration < NOTICEABLE_WAIT)
        return;
    buffer_printf(out, "Restoring your variables: re-running ");
    append_steps(recovery->history, &recovery->plan, out);
    buffer_printf(out, ", which took %s the first time.",
                  units_time(recovery->plan.duration / SECOND * SECOND).text);
}

void account_result(const struct recovery *recovery, struct buffer *out)
{
    if (recovery->plan.steps.count) {
        buffer_printf(out, "Restored your variables by re-running ");
        append_steps(recovery->history, &recovery->plan, out);
        buffer_printf(out, ".");
    } else {
        buffer_printf(out, "Nothing could be re-run to restore your variables.");
    }
    append_skipped(recovery, out);
    append_diverged(recovery, out);
    append_names("Lost", &recovery->difference.lost, out);
    append_names("Came back different", &recovery->difference.changed, out);
    append_names("Could not be checked", &recovery->difference.unverified, out);
}

bool account_has_doubts(const struct recovery *recovery)
{
    const struct names_difference *difference = &recovery->difference;
    return difference->lost.count || difference->changed.count || difference->unverified.count ||
           recovery->plan.skipped.count || recovery->diverged.count || recovery->left_running;
}

static json_t *to_array(const struct strlist *names)
{
    json_t *array = json_array();
    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(array, json_string(names->items[i]));
    return array;
}

json_t *account_metadata(const struct recovery *recovery, const struct outcome *outcome,
                         usec_t wall_time)
{
    static const struct recovery none;
    if (!recovery)
        recovery = &none;
    json_t *metadata = json_pack(
        "{s:[s*], s:o, s:o, s:o, s:o}", "restored", recovery->plan.steps.count ? "replay" : NULL,
        "replayed", visible_counts(recovery->history, &recovery->plan.steps), "lost",
        to_array(&recovery->difference.lost), "changed", to_array(&recovery->difference.changed),
        "unverified", to_array(&recovery->difference.unverified));
    notice_set_metadata(metadata, outcome, wall_time);
    return metadata;
}
