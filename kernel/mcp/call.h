/* One tools/call, from its arrival to its reply. */
#pragma once

#include "kernel/client/client.h"
#include "kernel/mcp/batch.h"
#include "kernel/mcp/rpc.h"
#include "kernel/mcp/tools.h"

struct call {
    struct call *next;
    struct mcp_session *session;
    struct stdio *stdio;
    struct batch *batch; /* or NULL */
    const struct tool *tool;
    char *id, *progress_token; /* JSON; the second is empty if the client wants none */
    struct buffer name;        /* that argument */
    bool stateless;            /* it came by 2026-07-28 */
    bool has_timeout, cancelled;
    struct client_request request;
    usec_t arrived, sent, interrupted;
    struct buffer metadata, content; /* until it is sent */
};

/* `message` is a tools/call whose arguments have been checked. */
struct call *call_new(struct stdio *stdio, struct batch *batch, const struct tool *tool,
                      const struct rpc_message *message, bool stateless);
void call_free(struct call *call);

void call_send(struct call *call, struct client *client);
void call_judge(const struct call *call, struct output_buffer *output, struct tool_result *result);
/* Interrupts it if it is cancelled and running, and by force once it has had time to yield. */
void call_press(struct call *call, struct client *client);

void call_report_progress(const struct call *call, struct slice latest_output);
void call_reply(const struct call *call, const struct tool_result *result, struct slice notices);
