#include "kernel/session/changes_magic.h"

#include "common/json/jsontree.h"
#include "sandbox/state/changes.h"

#include <inttypes.h>

/* Of the list, in the prompt itself: a cell could clear or imitate what stands above that. */
#define LINES_IN_PROMPT 20
#define MAX_ANSWER_SIZE 100

/* With a cause, the magic raises it. */
static void finish(struct changes_magic *self, const char *cause)
{
    struct call_result result = {*cause ? RESULT_ERROR : RESULT_TEXT, {0}};
    buffer_append(&result.text, slice_of(cause));
    process_return(self->process, &result);
    buffer_free(&result.text);
    strlist_free(&self->options.words);
    self->options.subject = 0;
    self->stage = REVIEW_NONE;
}

static const char *action_of(const struct changes_magic *self)
{
    return self->options.words.items[0];
}

static bool needs_consent(const struct changes_magic *self)
{
    return !strcmp(action_of(self), "apply") || !strcmp(action_of(self), "discard");
}

static const char *find_obstacle(const struct changes_magic *self)
{
    if (!changes_has_action(action_of(self)))
        return "`%redoubt changes` takes list, diff, apply or discard, and then paths";
    if (self->sink->policy->files != FILES_GUARDED)
        return "changes are held only under --files guarded";
    if (!needs_consent(self))
        return NULL;
    if (!self->job->allow_stdin)
        return "this has to ask you, and the client takes no input; run `redoubt changes` in a "
               "terminal";
    /* Or an answer that is meant for the cell's own prompt could be taken for consent. */
    if (self->prompts->open != PROMPT_NONE || self->prompts->has_left_one)
        return "this cell has asked for input that it has not got; run this in a cell of its own";
    return NULL;
}

void changes_magic_begin(struct changes_magic *self, struct slice words)
{
    for (struct slice word; frame_take_part(&words, &word);)
        strlist_adopt(&self->options.words, slice_copy(word));
    const char *obstacle = find_obstacle(self);
    if (obstacle) {
        finish(self, obstacle);
        return;
    }
    AUTO_STRLIST listing = {0};
    strlist_add(&listing, needs_consent(self) ? "list" : action_of(self));
    strlist_add_all(&listing, (const char *const *)self->options.words.items + 1,
                    self->options.words.count - 1);
    self->stage = needs_consent(self) ? REVIEW_LISTING : REVIEW_ACTING;
    process_take_step(self->process, STEP_REVIEW, &(struct step_options){.words = listing});
}

static void ask(struct changes_magic *self, const struct review_answer *answer)
{
    bool applies = !strcmp(action_of(self), "apply");
    AUTO_BUFFER text = {0};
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
    self->stage = REVIEW_ASKING;
    self->options.subject = answer->token;
    prompts_ask(self->prompts, PROMPT_REVIEW, slice_of(encoded));
}

/* The text goes to the client alone. */
void changes_magic_on_step_taken(struct changes_magic *self)
{
    const struct review_answer *answer = self->process->ops->answer(self->process->sandbox);
    if (self->stage == REVIEW_NONE)
        return;
    if (self->stage == REVIEW_LISTING && answer->handled && !answer->failures.count) {
        ask(self, answer);
        return;
    }
    AUTO_BUFFER failures = {0};
    for (size_t i = 0; i < answer->failures.count; i++)
        buffer_printf(&failures, "%s\n", answer->failures.items[i]);
    if (answer->handled && self->stage == REVIEW_ACTING)
        sink_text(self->sink, self->job->id, false, slice_of(answer->text.items[0]));
    else if (!answer->failures.count)
        sink_text(self->sink, self->job->id, false, SLICE("No changes are held.\n"));
    finish(self, buffer_string(&failures));
}

void changes_magic_on_answer(struct changes_magic *self, struct slice value)
{
    json_auto_t *answer = jsontree_load(value, MAX_ANSWER_SIZE, JSON_DECODE_ANY);
    const char *text = json_is_string(answer) ? json_string_value(answer) : "";
    text += strspn(text, " ");
    AUTO_FREE char *word = slice_copy((struct slice){text, strcspn(text, " ")});
    if (strcasecmp(word, "y") != 0 && strcasecmp(word, "yes") != 0) {
        sink_text(self->sink, self->job->id, false, SLICE("The changes stay held.\n"));
        finish(self, "");
        return;
    }
    self->stage = REVIEW_ACTING;
    process_take_step(self->process, STEP_REVIEW, &self->options);
}

static json_t *to_array(const struct strlist *texts)
{
    json_t *array = json_array();
    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(array, jsontree_string(slice_of(texts->items[i])));
    return array;
}

void changes_magic_append_reply(const struct review_answer *answer, struct buffer *out)
{
    AUTO_FREE char *token = alloc_format("%" PRIu64, answer->token);
    jsontree_append_new(
        out, json_pack("{s:s, s:o, s:o, s:o, s:s, s:I}", "status", "ok", "text",
                       jsontree_string(slice_of(answer->text.count ? answer->text.items[0] : "")),
                       "listed", to_array(&answer->listed), "failures", to_array(&answer->failures),
                       "token", token, "count", (json_int_t)answer->handled));
}
