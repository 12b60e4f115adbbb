#include "kernel/mcp/call.h"

#include "common/json/jsontext.h"

#include <stdlib.h>
#include <string.h>

/* As long as a cell has to yield at its time limit. */
#define YIELD_PATIENCE (2 * SECOND)

struct call *call_new(struct stdio *stdio, const struct tool *tool,
                      const struct rpc_message *message, bool stateless)
{
    struct slice token = rpc_member(rpc_member(message->params, "_meta"), "progressToken");
    struct call *self = alloc_zeroed(sizeof *self);
    *self = (struct call){.stdio = stdio,
                          .tool = tool,
                          .id = slice_copy(message->id),
                          .progress_token = slice_copy(rpc_is_id(token) ? token : SLICE("")),
                          .stateless = stateless,
                          .arrived = units_now()};
    if (tool->compose)
        tool->compose(rpc_member(message->params, "arguments"), &self->metadata, &self->content);
    return self;
}

void call_free(struct call *call)
{
    buffer_free(&call->metadata);
    buffer_free(&call->content);
    free(call->id);
    free(call->progress_token);
    free(call);
}

void call_send(struct call *call, struct client *client)
{
    call->stage = CALL_SENT;
    call->sent = units_now();
    call->request = client_send(client, CHANNEL_SHELL, call->tool->request,
                                buffer_slice(&call->metadata), buffer_slice(&call->content));
    buffer_free(&call->metadata);
    buffer_free(&call->content);
}

bool call_take(struct call *call, const struct client_message *message)
{
    if (message->channel == CHANNEL_SHELL && !call->replied) {
        call->replied = true;
        buffer_append(&call->metadata, message->metadata);
        buffer_append(&call->content, message->content);
    } else if (!strcmp(message->type, "status")) {
        bool idle = rpc_says(jsontext_member(message->content, "execution_state"), "idle");
        call->stage = idle ? CALL_IDLE : CALL_RUNNING;
    }
    return call->replied && call->stage == CALL_IDLE;
}

void call_judge(const struct call *call, struct output_buffer *output, struct tool_result *result)
{
    struct answer answer = {buffer_slice(&call->content),
                            jsontext_member(buffer_slice(&call->metadata), "redoubt"), output};
    call->tool->judge(result, &answer);
}

/* An interrupt hits whatever runs, which before and after this call may be a cell of the user's. */
void call_press(struct call *call, struct client *client)
{
    if (!call->cancelled || call->stage != CALL_RUNNING || call->replied || call->tool->overtakes ||
        (call->interrupted && units_now() - call->interrupted < YIELD_PATIENCE))
        return;
    call->interrupted = units_now();
    client_send(client, CHANNEL_CONTROL, "interrupt_request", SLICE("{}"), SLICE("{}"));
}

void call_report_progress(const struct call *call, struct slice latest_output)
{
    if (!*call->progress_token || call->cancelled || stdio_is_congested(call->stdio))
        return;
    struct buffer *out = stdio_output(call->stdio);
    buffer_printf(out,
                  "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\",\"params\":"
                  "{\"progressToken\":%s,\"progress\":%.3f,\"message\":",
                  call->progress_token, (double)(units_now() - call->arrived) / SECOND);
    jsontext_append_string(out, call->stage < CALL_RUNNING ? SLICE("Waiting for the kernel")
                                : latest_output.size       ? latest_output
                                                           : SLICE("Running"));
    buffer_printf(out, "}}\n");
}

void call_reply(const struct call *call, const struct tool_result *result, struct slice notices)
{
    AUTO_BUFFER struct buffer members = {0};
    tool_result_append(result, notices, &members);
    rpc_append_result(stdio_output(call->stdio), slice_of(call->id), call->stateless,
                      buffer_slice(&members));
}
