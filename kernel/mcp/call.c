#include "kernel/mcp/call.h"

#include "common/json/jsontext.h"

/* As long as a cell has to yield at its time limit. */
#define YIELD_PATIENCE (2 * SECOND)

struct call *call_new(struct stdio *stdio, struct batch *batch, const struct tool *tool,
                      const struct rpc_message *message, bool stateless)
{
    struct slice token = rpc_member(rpc_member(message->params, "_meta"), "progressToken");
    struct call *self = alloc_zeroed(sizeof *self);
    *self = (struct call){
        .stdio = stdio,
        .batch = batch_hold(batch),
        .tool = tool,
        .id = slice_copy(message->id),
        .progress_token = slice_copy(rpc_is_id(token) ? token : SLICE("")),
        .name = jsontext_decode(rpc_member(rpc_member(message->params, "arguments"), "name")),
        .stateless = stateless,
        .has_timeout = rpc_member(rpc_member(message->params, "arguments"), "timeout").size,
        .arrived = units_now()};
    buffer_set(&self->metadata, SLICE("{}"));
    buffer_set(&self->content, SLICE("{}"));
    if (tool->compose)
        tool->compose(rpc_member(message->params, "arguments"), &self->metadata, &self->content);
    return self;
}

void call_free(struct call *call)
{
    buffer_free(&call->request.reply);
    buffer_free(&call->request.metadata);
    buffer_free(&call->metadata);
    buffer_free(&call->content);
    buffer_free(&call->name);
    batch_release(call->batch);
    free(call->id);
    free(call->progress_token);
    free(call);
}

void call_send(struct call *call, struct client *client)
{
    call->sent = units_now();
    client_ask(client, &call->request, call->tool->request, buffer_slice(&call->metadata),
               buffer_slice(&call->content));
    buffer_free(&call->metadata);
    buffer_free(&call->content);
}

void call_judge(const struct call *call, struct output_buffer *output, struct tool_result *result)
{
    struct answer answer = {buffer_slice(&call->request.reply),
                            jsontext_member(buffer_slice(&call->request.metadata), "redoubt"),
                            output, call->has_timeout};
    call->tool->judge(result, &answer);
}

/* An interrupt hits whatever runs, which before and after this call may be a cell of the user's. */
void call_press(struct call *call, struct client *client)
{
    if (!call->cancelled || call->request.stage != REQUEST_BUSY ||
        buffer_size(&call->request.reply) || call->tool->overtakes ||
        (call->interrupted && units_now() - call->interrupted < YIELD_PATIENCE))
        return;
    call->interrupted = units_now();
    client_interrupt(client);
}

void call_report_progress(const struct call *call, struct slice latest_output)
{
    if (!*call->progress_token || call->cancelled || stdio_is_congested(call->stdio))
        return;
    struct slice text = call->request.stage < REQUEST_BUSY ? SLICE("Waiting for the kernel")
                        : latest_output.size               ? latest_output
                                                           : SLICE("Running");
    rpc_append_progress(stdio_output(call->stdio), slice_of(call->progress_token),
                        (double)(units_now() - call->arrived) / SECOND, text);
}

void call_reply(const struct call *call, const struct tool_result *result, struct slice notices)
{
    rpc_append_result(batch_output(call->batch, call->stdio), slice_of(call->id), call->stateless,
                      tool_result_encode(result, notices));
}
