#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "kernel/session/internal.h"
#include "sandbox/state/changes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Of the list, in the prompt itself: a cell could clear or imitate what stands above that. */
#define LINES_IN_PROMPT 20
#define MAX_ANSWER_SIZE 100

/* With a cause, the magic raises it. */
static void finish(struct session *self, const char *cause)
{
    AUTO_FREE char *text = alloc_format("%s%s", *cause ? "!" : "", cause);
    AUTO_BUFFER struct buffer answer = {0};
    jsontext_append_string(&answer, slice_of(text));
    process_answer(self->process, buffer_slice(&answer));
    strlist_free(&self->attempt.review.options.words);
    self->attempt.review = (struct review){0};
}

static const char *action_of(const struct review *review)
{
    return review->options.words.items[0];
}

static bool needs_consent(const struct review *review)
{
    return !strcmp(action_of(review), "apply") || !strcmp(action_of(review), "discard");
}

static const char *find_obstacle(const struct session *self)
{
    const struct attempt *attempt = &self->attempt;
    if (!changes_has_action(action_of(&attempt->review)))
        return "`%redoubt changes` takes list, diff, apply or discard, and then paths";
    if (self->policy->files != FILES_GUARDED)
        return "changes are held only under --files guarded";
    if (!needs_consent(&attempt->review))
        return NULL;
    if (!self->job->allow_stdin)
        return "this has to ask you, and the client takes no input; run `redoubt changes` in a "
               "terminal";
    /* Or an answer that is meant for the cell's own prompt could be taken for consent. */
    if (attempt->prompt != PROMPT_NONE || attempt->has_left_prompt)
        return "this cell has asked for input that it has not got; run this in a cell of its own";
    return NULL;
}

void review_begin(struct session *self, struct slice words)
{
    struct review *review = &self->attempt.review;
    if (!job_is_running(self) || job_current_rerun(self) || review->stage != REVIEW_NONE) {
        process_answer(self->process, SLICE("null"));
        return;
    }
    for (struct slice word; slice_take_line(&words, &word);)
        strlist_adopt(&review->options.words, slice_copy(word));
    if (!review->options.words.count)
        strlist_add(&review->options.words, "list");
    const char *obstacle = find_obstacle(self);
    if (obstacle) {
        finish(self, obstacle);
        return;
    }
    AUTO_STRLIST struct strlist listing = {0};
    strlist_add(&listing, needs_consent(review) ? "list" : action_of(review));
    strlist_add_all(&listing, (const char *const *)review->options.words.items + 1,
                    review->options.words.count - 1);
    review->stage = needs_consent(review) ? REVIEW_LISTING : REVIEW_ACTING;
    process_take_step(self->process, STEP_REVIEW, &(struct step_options){.words = listing});
}

static void ask(struct session *self, const struct review_answer *answer)
{
    struct review *review = &self->attempt.review;
    bool applies = !strcmp(action_of(review), "apply");
    AUTO_BUFFER struct buffer text = {0};
    struct slice rest = slice_of(answer->text.items[0]);
    struct slice line;
    for (int left = LINES_IN_PROMPT; left-- && slice_take_line(&rest, &line);)
        buffer_printf(&text, "%.*s\n", SLICE_ARGS(line));
    if (answer->handled > LINES_IN_PROMPT)
        buffer_printf(&text, "and %" PRIu64 " more\n", answer->handled - LINES_IN_PROMPT);
    buffer_printf(&text, "[redoubt] %s %" PRIu64 " held change%s%s? [y/N] ",
                  applies ? "Apply" : "Discard", answer->handled, answer->handled == 1 ? "" : "s",
                  applies ? " to the real folder" : "");
    json_auto_t *content =
        json_pack("{s:o, s:b}", "prompt", jsontree_string(buffer_slice(&text)), "password", false);
    AUTO_FREE char *encoded = json_dumps(content, 0);
    review->stage = REVIEW_ASKING;
    review->options.subject = answer->token;
    self->attempt.prompt = PROMPT_REVIEW;
    timeout_pause(&self->timeout);
    self->events->prompt(self->context, slice_of(encoded));
}

/* The text goes to the client alone. */
void review_on_step_taken(struct session *self)
{
    const struct review_answer *answer = sandbox_answer(self->sandbox);
    const struct review *review = &self->attempt.review;
    if (!job_is_running(self) || review->stage == REVIEW_NONE)
        return;
    if (review->stage == REVIEW_LISTING && answer->handled && !answer->failures.count) {
        ask(self, answer);
        return;
    }
    AUTO_BUFFER struct buffer failures = {0};
    for (size_t i = 0; i < answer->failures.count; i++)
        buffer_printf(&failures, "%s\n", answer->failures.items[i]);
    if (answer->handled && review->stage == REVIEW_ACTING)
        sink_text(&self->sink, self->job->id, false, slice_of(answer->text.items[0]));
    else if (!answer->failures.count)
        sink_text(&self->sink, self->job->id, false, SLICE("No changes are held.\n"));
    finish(self, buffer_string(&failures));
}

void review_on_answer(struct session *self, struct slice value)
{
    json_auto_t *answer = jsontree_load(value, MAX_ANSWER_SIZE, JSON_DECODE_ANY);
    const char *text = json_is_string(answer) ? json_string_value(answer) : "";
    text += strspn(text, " ");
    AUTO_FREE char *word = slice_copy((struct slice){text, strcspn(text, " ")});
    if (strcasecmp(word, "y") != 0 && strcasecmp(word, "yes") != 0) {
        sink_text(&self->sink, self->job->id, false, SLICE("The changes stay held.\n"));
        finish(self, "");
        return;
    }
    self->attempt.review.stage = REVIEW_ACTING;
    process_take_step(self->process, STEP_REVIEW, &self->attempt.review.options);
}
