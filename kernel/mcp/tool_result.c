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
    AUTO_BUFFER struct buffer name = {0};
    jsontext_append_decoded(&name, string);
    buffer_append_masked(out, slice_head(buffer_slice(&name), MAX_NAME_SIZE));
}

/* A sentence that ends in a list of the metadata. Returns false, and adds none, if it is empty. */
static bool add_list(struct verdict *self, const struct answer *answer, const char *key,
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
static void add_doubts(struct verdict *self, const struct answer *answer)
{
    static const struct {
        const char *key, *opening;
    } lists[] = {{"lost", " Lost:"},
                 {"changed", " Came back different:"},
                 {"unverified", " Came back unchecked:"},
                 {"held", " Held back from the real folder:"}};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        add_list(self, answer, lists[i].key, lists[i].opening);
    struct slice limit = jsontext_unquoted(jsontext_member(answer->details, "limit"));
    if (limit.size)
        buffer_printf(&self->state, " Limit reached: %.*s.", SLICE_ARGS(limit));
}

/* Returns false if the cell has not been taken up. */
static bool take_output(struct verdict *self, const struct answer *answer)
{
    self->failed = !has_status(answer, "ok");
    transcript_add_reply(answer->transcript, answer->reply);
    transcript_move(answer->transcript, &self->text, &self->gallery);
    if (!has_status(answer, "aborted"))
        return true;
    buffer_printf(&self->state, " This did not run and changed nothing: the kernel dropped its "
                                "queue, as it does when a cell of the notebook fails.");
    return false;
}

void verdict_on_execute(struct verdict *verdict, const struct answer *answer)
{
    if (!take_output(verdict, answer))
        return;
    buffer_printf(&verdict->state, " Execution %" PRIu64 " %s", count_in(answer, "execution_count"),
                  verdict->failed ? "failed with " : "is done");
    append_name(&verdict->state, jsontext_member(answer->reply, "ename"));
    buffer_printf(&verdict->state, ".");
    bool wrote = add_list(verdict, answer, "writes",
                          verdict->failed ? " It had already changed" : " It changed");
    if (!wrote)
        buffer_printf(&verdict->state, " Your variables are as they were before it.");
    if (verdict->failed && (add_list(verdict, answer, "settings", " It had already set") || wrote))
        buffer_printf(&verdict->state,
                      " That stays, as do all other variables; `undo` takes it back.");
    add_doubts(verdict, answer);
}

static void take_error(struct verdict *self, const struct answer *answer)
{
    AUTO_BUFFER struct buffer line = {0};
    struct excerpt excerpt = {0};
    self->failed = true;
    append_name(&line, jsontext_member(answer->reply, "ename"));
    buffer_printf(&line, "%s", buffer_size(&line) ? ": " : "The kernel is shutting down.");
    jsontext_append_decoded(&line, jsontext_member(answer->reply, "evalue"));
    excerpt_add(&excerpt, buffer_slice(&line));
    excerpt_move(&excerpt, &self->text);
}

void verdict_on_undo(struct verdict *verdict, const struct answer *answer)
{
    if (!take_output(verdict, answer))
        return;
    if (slice_equals(jsontext_member(answer->reply, "ename"), "\"UsageError\"")) {
        buffer_clear(&verdict->text);
        buffer_printf(&verdict->state, " There is no cell left to undo, so nothing has changed.");
    } else if (verdict->failed) {
        buffer_printf(&verdict->state, " The undo was cut short; `context` shows what holds now.");
    } else {
        buffer_printf(&verdict->state, " One cell is undone.");
    }
    add_doubts(verdict, answer);
}

void verdict_on_context(struct verdict *verdict, const struct answer *answer)
{
    if (has_status(answer, "ok"))
        jsontext_append_decoded(&verdict->text, jsontext_member(answer->reply, "text"));
    else
        take_error(verdict, answer);
}

void verdict_on_read(struct verdict *verdict, const struct answer *answer)
{
    struct slice image = jsontext_member(answer->reply, "image");
    struct slice content = jsontext_member(answer->reply, "content");
    uint64_t size = count_in(answer, "size");
    uint64_t end = count_in(answer, "end");
    if (!has_status(answer, "ok")) {
        take_error(verdict, answer);
        return;
    }
    if (image.size) {
        gallery_add(&verdict->gallery, image, &verdict->text);
        return;
    }
    /* Cell code can have changed how the sandbox answers. */
    AUTO_BUFFER struct buffer text = {0};
    jsontext_append_decoded(&text, content);
    buffer_append(&verdict->text, slice_head(buffer_slice(&text), 2 * VERDICT_MAX_READ));
    verdict->verbatim = buffer_size(&text) > 0;
    if (!verdict->verbatim || end < size)
        buffer_printf(&verdict->state, " The file has %" PRIu64 " bytes.", size);
    if (end < size)
        buffer_printf(&verdict->state, " Read on with offset %" PRIu64 ".", end);
}

void verdict_on_write(struct verdict *verdict, const struct answer *answer)
{
    if (has_status(answer, "ok")) {
        buffer_printf(&verdict->state, " Wrote %" PRIu64 " bytes.", count_in(answer, "size"));
    } else {
        take_error(verdict, answer);
        buffer_printf(&verdict->state, " The file was not written, or only in part.");
    }
    add_doubts(verdict, answer);
}

static void append_block(struct slice text, const char *separator, struct buffer *out)
{
    buffer_printf(out, "%s{\"type\":\"text\",\"text\":", separator);
    jsontext_append_string(out, text);
    buffer_printf(out, "}");
}

void verdict_append(const struct verdict *verdict, struct slice news, struct buffer *out)
{
    AUTO_BUFFER struct buffer words = {0};
    struct slice state = buffer_slice(&verdict->state);
    buffer_append(&words, news);
    if (!verdict->verbatim)
        buffer_append(&words, buffer_slice(&verdict->text));
    if (state.size)
        buffer_printf(&words, "[redoubt]%.*s", SLICE_ARGS(state));
    buffer_printf(out, "\"content\":[");
    append_block(buffer_slice(verdict->verbatim ? &verdict->text : &words), "", out);
    if (verdict->verbatim && buffer_size(&words))
        append_block(buffer_slice(&words), ",", out);
    buffer_append(out, buffer_slice(&verdict->gallery.blocks));
    buffer_printf(out, "],\"isError\":%s", verdict->failed ? "true" : "false");
}

void verdict_free(struct verdict *verdict)
{
    buffer_free(&verdict->text);
    buffer_free(&verdict->state);
    gallery_free(&verdict->gallery);
}
