#include "kernel/recovery/loss_message.h"

#include "kernel/history/graph_svg.h"

#define MAX_DETAIL_SIZE 100

/* By the first word of a cause. What follows that word is put after the text. */
static const struct {
    const char *cause, *text;
    bool can_rerun;
} CAUSES[] = {
    {"volatile", "need not give the same when it is run again", true},
    {"random", "drew random numbers that cannot be drawn again", true},
    {"clock", "read the clock", true},
    {"process", "started a process", true},
    {"network", "used the network", false},
    {"threads", "worked with threads or tasks, whose timing cannot be repeated", true},
    {"beside", "ran at the same time as other code, which cannot be repeated", true},
    {"received", "took a value from outside, for which --save has had no room", false},
    {"password", "used a password, which is never kept", false},
    {"library", "need not give the same when it is run again, since it called ", true},
    {"lost", "met a name that was lost", true},
    {"files", "used a file that has changed since", true},
    {"diverged", "went another way when it was run again", true},
    {"different", "gave another value when it was run again", true},
    {"crashed", "crashed or hung when it was run again", true},
    {"interrupted", "had been interrupted", true},
    {"abandoned",
     "was not reached by a replay that was given up, after an interrupt, a cell that hung or a "
     "saved value that loaded differently",
     true},
    {"callback", "cannot be run again", false},
    {"library-changed", "used a library that has changed since", true},
    {"written", "left it with an open file that is no longer as it was then", false},
    {"store", "left it with a folder whose files are no longer as they were then", false},
    {"connection", "left it with a connection or a child process, which has ended", true},
};

/* The name by which the user knows a key: that of a module is without its prefix. */
static const char *loss_message_name(const struct key *key)
{
    return key->name + (key->kind == KEY_MODULE ? strlen(EFFECT_MODULE_PREFIX) : 0);
}

static void append_culprit(const struct execution *culprit, struct buffer *out)
{
    if (!history_ran_code(culprit)) {
        buffer_printf(out, culprit->event.kind == EVENT_CALLBACK ? "a widget's callback"
                                                                 : "an earlier restoring");
        return;
    }
    buffer_printf(out, "execution %u (`", culprit->event.count);
    graph_svg_append_title(culprit, out);
    buffer_printf(out, "`)");
}

void loss_message_explain(const struct history *history, const struct key *key, struct buffer *out)
{
    const struct version *loss = &history->versions[key->lost];
    struct slice detail = loss->data;
    struct slice cause = {0};
    size_t row = COUNT_OF(CAUSES) - 1;
    slice_take_until(&detail, ' ', &cause);
    while (row && !slice_equals(cause, CAUSES[row].cause))
        row--;
    buffer_printf(out, "%s", key->kind == KEY_MODULE ? "the state of " : "");
    buffer_append_masked(out, slice_of(loss_message_name(key)));
    buffer_printf(out, " could not be restored: ");
    append_culprit(&history->executions[loss->culprit], out);
    buffer_printf(out, " %s", CAUSES[row].text);
    buffer_append_masked(out, slice_head(detail, MAX_DETAIL_SIZE));
    if (key->kind != KEY_MODULE && !CAUSES[row].can_rerun) {
        buffer_printf(out, ".\nMake it anew.");
        return;
    }
    buffer_printf(out, ".\n%s `%%redoubt restore --rerun ",
                  key->kind == KEY_MODULE ? "To go on, use" : "Make it anew, or use");
    buffer_append_masked(out, slice_of(loss_message_name(key)));
    buffer_printf(out, "`, which accepts what re-running the cells gives.");
}
