#include "kernel/mcp/tool_result.h"

#include "common/json/jsontext.h"

#include <inttypes.h>

#define MAX_LISTED 20
#define MAX_NAME_SIZE 120

static bool has_status(const struct answer *answer, const char *status)
{
    return slice_equals(jsontext_unquoted(jsontext_member(answer->reply, "status")), status);
}

static uint64_t count_in(const struct answer *answer, const char *key)
{
    return jsontext_count(jsontext_member(answer->reply, key), 0);
}

static void append_name(struct buffer *out, struct slice string)
{
    AUTO_BUFFER name = jsontext_decode(string);
    buffer_append_masked(out, slice_head(buffer_slice(&name), MAX_NAME_SIZE));
}

/* A sentence that ends in a list of the metadata. Returns false, and adds none, if it is empty. */
static bool add_list(struct tool_result *self, const struct answer *answer, const char *key,
                     const char *opening)
{
    struct slice items = jsontext_inside(jsontext_member(answer->details, key));
    size_t count = 0;
    for (struct slice item; jsontext_take_item(&items, &item); count++) {
        if (count >= MAX_LISTED)
            continue;
        buffer_printf(&self->state, "%s ", count ? "," : opening);
        append_name(&self->state, item);
    }
    if (count > MAX_LISTED)
        buffer_printf(&self->state, " and %zu more", count - MAX_LISTED);
    buffer_printf(&self->state, "%s", count ? "." : "");
    return count > 0;
}

/* The kernel's own notices say as much, but may lie in the part of the output that is left out. */
static void add_findings(struct tool_result *self, const struct answer *answer)
{
    static const struct {
        const char *key, *opening;
    } lists[] = {{"lost", " Lost:"},
                 {"changed", " Came back different:"},
                 {"unverified", " Came back unchecked:"},
                 {"published", " Now in the real folder:"},
                 {"removed", " Removed from the real folder:"},
                 {"held", " Held back from the real folder:"}};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        add_list(self, answer, lists[i].key, lists[i].opening);
    struct slice limit = jsontext_unquoted(jsontext_member(answer->details, "limit"));
    if (limit.size)
        buffer_printf(&self->state, " Limit reached: %.*s.", SLICE_ARGS(limit));
    struct slice timeout = jsontext_member(answer->details, "timeout");
    if (timeout.size)
        buffer_printf(&self->state, " The timeout was cut to the server's limit of %.*s s.",
                      SLICE_ARGS(timeout));
    if (jsontext_member(answer->details, "temporary").size)
        buffer_printf(&self->state,
                      " What it wrote lasts only for the session, and is not in the real folder.");
    bool is_own = answer->has_timeout && slice_equals(limit, "timeout");
    if ((limit.size && !is_own) || timeout.size)
        buffer_printf(&self->state,
                      " Only the user can raise a limit, with its flag (--%.*s) for this server.",
                      SLICE_ARGS(limit.size ? limit : SLICE("timeout")));
    if (jsontext_member(answer->details, "denied").size)
        buffer_printf(
            &self->state,
            " If what the sandbox has refused is needed, trying again will not help: do "
            "without it, or ask the user to start this server with the flag that is named.");
}

/* Returns false if the cell has not been taken up. */
static bool take_output(struct tool_result *self, const struct answer *answer)
{
    self->failed = !has_status(answer, "ok");
    output_buffer_add_reply(answer->output, answer->reply);
    output_buffer_move(answer->output, &self->text, &self->images);
    if (!has_status(answer, "aborted"))
        return true;
    buffer_printf(&self->state, " This did not run and changed nothing: the kernel dropped its "
                                "queue, as it does when a cell of the notebook fails.");
    return false;
}

void tool_result_on_execute(struct tool_result *self, const struct answer *answer)
{
    if (!take_output(self, answer))
        return;
    buffer_printf(&self->state, " Execution %" PRIu64 " %s", count_in(answer, "execution_count"),
                  self->failed ? "failed with " : "is done");
    append_name(&self->state, jsontext_member(answer->reply, "ename"));
    buffer_printf(&self->state, ".");
    uint64_t status = count_in(answer, "exit_code");
    if (status)
        buffer_printf(&self->state, " A shell command in it failed with exit status %" PRIu64 ".",
                      status);
    bool wrote =
        add_list(self, answer, "writes", self->failed ? " It had already changed" : " It changed");
    if (!wrote)
        buffer_printf(&self->state, " Your variables are as they were before it.");
    if (self->failed && (add_list(self, answer, "settings", " It had already set") || wrote))
        buffer_printf(&self->state,
                      " That stays, as do all other variables; `undo` takes it back.");
    add_findings(self, answer);
    self->failed |= status != 0;
}

void tool_result_on_shell(struct tool_result *self, const struct answer *answer)
{
    if (!take_output(self, answer))
        return;
    if (self->failed) {
        buffer_printf(&self->state, " The command was stopped by ");
        append_name(&self->state, jsontext_member(answer->reply, "ename"));
        buffer_printf(&self->state, ".");
    } else {
        self->failed = count_in(answer, "exit_code") != 0;
        buffer_printf(&self->state, " Exit status %" PRIu64 ".", count_in(answer, "exit_code"));
    }
    add_findings(self, answer);
}

static void take_error(struct tool_result *self, const struct answer *answer)
{
    AUTO_BUFFER line = {0};
    struct truncated truncated = {0};
    self->failed = true;
    append_name(&line, jsontext_member(answer->reply, "ename"));
    buffer_printf(&line, "%s", buffer_size(&line) ? ": " : "The kernel is shutting down.");
    jsontext_append_decoded(&line, jsontext_member(answer->reply, "evalue"));
    truncated_add(&truncated, buffer_slice(&line));
    truncated_move(&truncated, &self->text);
}

void tool_result_on_undo(struct tool_result *self, const struct answer *answer)
{
    if (!take_output(self, answer))
        return;
    if (slice_equals(jsontext_member(answer->reply, "ename"), "\"UsageError\"")) {
        buffer_clear(&self->text);
        buffer_printf(&self->state, " There is no cell left to undo, so nothing has changed.");
    } else if (self->failed) {
        buffer_printf(&self->state, " The undo was cut short; `context` shows what holds now.");
    } else {
        buffer_printf(&self->state, " One cell is undone.");
    }
    add_findings(self, answer);
}

void tool_result_on_magic(struct tool_result *self, const struct answer *answer)
{
    if (!take_output(self, answer))
        return;
    /* IPython both prints it and shows it as an error. */
    if (slice_equals(jsontext_member(answer->reply, "ename"), "\"UsageError\"")) {
        buffer_clear(&self->text);
        take_error(self, answer);
    }
    add_findings(self, answer);
}

void tool_result_on_fork(struct tool_result *self, const struct answer *answer)
{
    if (!has_status(answer, "ok"))
        take_error(self, answer);
}

void tool_result_on_context(struct tool_result *self, const struct answer *answer)
{
    if (has_status(answer, "ok"))
        jsontext_append_decoded(&self->text, jsontext_member(answer->reply, "text"));
    else
        take_error(self, answer);
}

void tool_result_on_read(struct tool_result *self, const struct answer *answer)
{
    struct slice image = jsontext_member(answer->reply, "image");
    struct slice content = jsontext_member(answer->reply, "content");
    uint64_t size = count_in(answer, "size");
    uint64_t end = count_in(answer, "end");
    if (!has_status(answer, "ok")) {
        take_error(self, answer);
        return;
    }
    if (image.size) {
        images_add(&self->images, image, &self->text);
        return;
    }
    /* Cell code can have changed how the sandbox answers. */
    AUTO_BUFFER text = jsontext_decode(content);
    buffer_append(&self->text, slice_head(buffer_slice(&text), 2 * TOOL_RESULT_MAX_READ));
    self->verbatim = buffer_size(&text) > 0;
    if (!self->verbatim || end < size)
        buffer_printf(&self->state, " The file has %" PRIu64 " bytes.", size);
    if (end < size)
        buffer_printf(&self->state, " Read on with offset %" PRIu64 ".", end);
}

void tool_result_on_write(struct tool_result *self, const struct answer *answer)
{
    if (has_status(answer, "ok")) {
        buffer_printf(&self->state, " Wrote %" PRIu64 " bytes.", count_in(answer, "size"));
    } else {
        take_error(self, answer);
        buffer_printf(&self->state, " The file was not written, or only in part.");
    }
    add_findings(self, answer);
}

static void add_block(json_t *blocks, const struct buffer *text)
{
    json_array_append_new(blocks, json_pack("{s:s, s:o}", "type", "text", "text",
                                            jsontree_string(buffer_slice(text))));
}

json_t *tool_result_encode(const struct tool_result *self, struct slice notices)
{
    AUTO_BUFFER words = {0};
    struct slice state = buffer_slice(&self->state);
    buffer_append(&words, notices);
    if (!self->verbatim)
        buffer_append(&words, buffer_slice(&self->text));
    if (state.size)
        buffer_printf(&words, "[redoubt]%.*s", SLICE_ARGS(state));
    json_t *blocks = json_array();
    add_block(blocks, self->verbatim ? &self->text : &words);
    if (self->verbatim && buffer_size(&words))
        add_block(blocks, &words);
    json_array_extend(blocks, self->images.blocks);
    return json_pack("{s:o, s:b}", "content", blocks, "isError", self->failed);
}

void tool_result_free(struct tool_result *self)
{
    buffer_free(&self->text);
    buffer_free(&self->state);
    images_free(&self->images);
}
