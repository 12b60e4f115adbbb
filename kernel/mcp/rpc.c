#include "kernel/mcp/rpc.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "common/utf8.h"
#include "common/version.h"

#include <ctype.h>

#define MAX_ID_SIZE 256
#define MAX_OUTLINE_SIZE (4 * KIB)

bool rpc_says(struct slice string, const char *text)
{
    AUTO_BUFFER decoded = jsontext_decode(string);
    return jsontext_is_string(string) && slice_equals(buffer_slice(&decoded), text);
}

struct slice rpc_member(struct slice object, const char *key)
{
    struct slice found = SLICE("");
    struct slice rest = jsontext_opens_object(object) ? jsontext_inside(object) : SLICE("");
    for (struct slice name, value; jsontext_take_member(&rest, &name, &value);)
        if (rpc_says(name, key))
            found = slice_equals(value, "null") ? SLICE("") : value;
    return found;
}

bool rpc_is_id(struct slice value)
{
    if (!value.size || value.size > MAX_ID_SIZE)
        return false;
    for (size_t i = value.data[0] == '-'; i < value.size; i++)
        if (!isdigit((unsigned char)value.data[i]))
            return jsontext_is_string(value);
    return true;
}

static bool refuse(struct rpc_message *message, enum rpc_code code, const char *problem)
{
    message->code = code;
    message->problem = problem;
    return true;
}

static bool is_blank(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] != ' ' && text.data[i] != '\t' && text.data[i] != '\r')
            return false;
    return true;
}

static bool refuse_unfit(struct slice line, struct rpc_message *message)
{
    struct slice value;
    if (jsontext_is_object(line, JSONTEXT_ANY_BYTES))
        return refuse(message, RPC_PARSE_ERROR, "the line is not valid UTF-8");
    if (!jsontext_take_item(&line, &value) || line.size || jsontext_opens_object(value))
        return refuse(message, RPC_PARSE_ERROR,
                      "the line is not one JSON value, nested at most 900 deep");
    message->batch = jsontext_opens_array(value) ? jsontext_inside(value) : SLICE("");
    return refuse(message, RPC_INVALID_REQUEST,
                  jsontext_opens_array(value) ? "only 2025-03-26 has batches, of 1 to 100 messages"
                                              : "a message has to be a JSON object");
}

/* Returns false for a line that needs no attention. */
static bool parse(struct slice line, bool oversized, struct rpc_message *message)
{
    struct slice id = jsontext_member(line, "id");
    *message = (struct rpc_message){.id = rpc_is_id(id) ? id : SLICE("")};
    if (oversized)
        return refuse(message, RPC_INVALID_REQUEST, "the line is over the limit of 16 MiB");
    if (!jsontext_is_object(line, JSONTEXT_STRICT))
        return !is_blank(line) && refuse_unfit(line, message);
    message->method = jsontext_member(line, "method");
    message->params = jsontext_member(line, "params");
    /* To answer a response could start an exchange without end. */
    if (!message->method.size &&
        (jsontext_member(line, "result").size || jsontext_member(line, "error").size))
        return false;
    if (id.size && !message->id.size)
        return refuse(message, RPC_INVALID_REQUEST,
                      "\"id\" has to be a string or an integer, of at most 256 bytes");
    if (!rpc_says(jsontext_member(line, "jsonrpc"), "2.0"))
        return refuse(message, RPC_INVALID_REQUEST, "\"jsonrpc\" has to be \"2.0\"");
    if (!jsontext_is_string(message->method))
        return refuse(message, RPC_INVALID_REQUEST, "\"method\" is missing or not a string");
    if (!message->params.size || jsontext_opens_object(message->params) ||
        slice_equals(message->params, "null"))
        return true;
    return id.size && refuse(message, RPC_INVALID_PARAMS, "\"params\" has to be an object");
}

bool rpc_parse_item(struct slice item, struct rpc_message *message)
{
    return parse(item, false, message);
}

/* Keeps the outermost level, with the objects and arrays in it emptied. Clients put the id last. */
static void outline(struct rpc_reader *self, struct slice bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        char byte = bytes.data[i];
        size_t before = self->depth;
        if (self->place == RPC_IN_ESCAPE)
            self->place = RPC_IN_STRING;
        else if (byte == '"')
            self->place = self->place == RPC_OUTSIDE ? RPC_IN_STRING : RPC_OUTSIDE;
        else if (self->place == RPC_IN_STRING)
            self->place = byte == '\\' ? RPC_IN_ESCAPE : RPC_IN_STRING;
        else if (byte == '{' || byte == '[')
            self->depth++;
        else if (byte == '}' || byte == ']')
            self->depth -= self->depth > 0;
        if (LESSER(before, self->depth) <= 1 && buffer_size(&self->line) < MAX_OUTLINE_SIZE)
            buffer_append(&self->line, (struct slice){&byte, 1});
    }
}

static void extend_line(struct rpc_reader *self, struct slice bytes)
{
    if (!self->oversized && buffer_size(&self->line) + bytes.size > RPC_MAX_LINE) {
        AUTO_BUFFER start = self->line;
        *self = (struct rpc_reader){.oversized = true};
        outline(self, buffer_slice(&start));
    }
    if (self->oversized)
        outline(self, bytes);
    else
        buffer_append(&self->line, bytes);
}

bool rpc_take(struct rpc_reader *self, struct slice *bytes, struct rpc_message *message)
{
    for (;;) {
        if (self->handed_out)
            rpc_free(self);
        size_t size = bytes->size;
        struct slice part;
        if (!slice_take_line(bytes, &part))
            return false;
        extend_line(self, part);
        self->handed_out = part.size < size;
        if (self->handed_out && parse(buffer_slice(&self->line), self->oversized, message))
            return true;
    }
}

void rpc_free(struct rpc_reader *self)
{
    buffer_free(&self->line);
    *self = (struct rpc_reader){0};
}

/* An id or a token stays as the client wrote it, since jansson refuses some. */
static void append_response(struct buffer *out, struct slice id, const char *kind, json_t *body)
{
    buffer_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    utf8_append_repaired(out, id.size ? id : SLICE("null"));
    buffer_printf(out, ",\"%s\":", kind);
    jsontree_append_new(out, body);
    buffer_printf(out, "}\n");
}

void rpc_append_error(struct buffer *out, struct slice id, enum rpc_code code, const char *text,
                      json_t *data)
{
    append_response(out, id, "error",
                    json_pack("{s:i, s:o, s:o*}", "code", code, "message",
                              jsontree_string(slice_of(text)), "data", data));
}

json_t *rpc_server_info(void)
{
    return json_pack("{s:s, s:s}", "name", "redoubt", "version", REDOUBT_VERSION);
}

void rpc_append_result(struct buffer *out, struct slice id, bool stateless, json_t *result)
{
    if (stateless)
        json_object_update_new(result,
                               json_pack("{s:s, s:{s:o}}", "resultType", "complete", "_meta",
                                         "io.modelcontextprotocol/serverInfo", rpc_server_info()));
    append_response(out, id, "result", result);
}

void rpc_append_progress(struct buffer *out, struct slice token, double seconds, struct slice text)
{
    AUTO_BUFFER params = {0};
    jsontree_append_new(
        &params, json_pack("{s:f, s:o}", "progress", seconds, "message", jsontree_string(text)));
    json_edit_set(&params, "progressToken", token);
    buffer_printf(out,
                  "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\",\"params\":%s}\n",
                  buffer_string(&params));
}
