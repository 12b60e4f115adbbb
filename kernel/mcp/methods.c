#include "kernel/mcp/methods.h"

#include "common/json/jsontext.h"

#define MAX_QUOTED 100
#define WITH_BATCHES "2025-03-26"

/* The first is the stateless one. The others begin with `initialize`, and the newest is first. */
static const char *const VERSIONS[] = {"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26",
                                       "2024-11-05"};

struct exchange {
    struct session_table *table;
    const struct rpc_message *message;
    struct batch *batch; /* or NULL */
    bool stateless;
};

static void answer(const struct exchange *self, json_t *result)
{
    rpc_append_result(batch_output(self->batch, self->table->server.stdio), self->message->id,
                      self->stateless, result);
}

static void refuse(const struct exchange *self, enum rpc_code code, const char *text, json_t *data)
{
    rpc_append_error(batch_output(self->batch, self->table->server.stdio), self->message->id, code,
                     text, data);
}

static void refuse_unknown(const struct exchange *self, enum rpc_code code, const char *kind,
                           struct slice name)
{
    AUTO_FREE char *text =
        alloc_format("unknown %s %.*s", kind, SLICE_ARGS(slice_head(name, MAX_QUOTED)));
    refuse(self, code, text, NULL);
}

/* Returns the count of VERSIONS if it is none of them. */
static size_t find_version(struct slice version)
{
    size_t index = 0;
    while (index < COUNT_OF(VERSIONS) && !rpc_says(version, VERSIONS[index]))
        index++;
    return index;
}

static json_t *list_versions(void)
{
    json_t *versions = json_array();
    for (size_t i = 0; i < COUNT_OF(VERSIONS); i++)
        json_array_append_new(versions, json_string(VERSIONS[i]));
    return versions;
}

/* Another start of the server may have another policy. */
static void answer_uncached(const struct exchange *self, json_t *result)
{
    if (self->stateless)
        json_object_update_new(result,
                               json_pack("{s:i, s:s}", "ttlMs", 0, "cacheScope", "private"));
    answer(self, result);
}

static void describe_policy(const struct policy *policy, struct buffer *out)
{
    static const char *const files[] = {
        [FILES_GUARDED] = "New data files reach the real folder; other changes await review.",
        [FILES_SCRATCH] = "The working folder can be read; writes last only for the session.",
        [FILES_RO] = "The working folder is read-only; /tmp is writable.",
        [FILES_RW] = "Writes to the working folder change the user's real files.",
        [FILES_NONE] = "The working folder is an empty, temporary one.",
    };
    buffer_printf(out, "Runs Python in a sandbox that keeps its variables between calls. %s ",
                  files[policy->files]);
    if (policy->limits[LIMIT_TIMEOUT])
        buffer_printf(out, "A cell may take %s. ", policy_limit_value(policy, LIMIT_TIMEOUT).text);
    if (policy->limits[LIMIT_MEMORY])
        buffer_printf(out, "A session may use %s. ", policy_limit_value(policy, LIMIT_MEMORY).text);
    buffer_printf(out, "The network is off%s", policy->hosts.count ? ", but for" : "");
    for (size_t i = 0; i < policy->hosts.count; i++)
        buffer_printf(out, "%s %s", i ? "," : "", policy->hosts.items[i]);
    buffer_printf(out, ".");
}

static json_t *instruct(const struct mcp_settings *settings)
{
    AUTO_BUFFER text = {0};
    if (settings->existing)
        buffer_printf(&text, "Runs Python in the live kernel of the user's notebook, whose "
                             "variables you share. Call `context` first to see them.");
    else
        describe_policy(settings->policy, &text);
    return jsontree_string(buffer_slice(&text));
}

static void serve_initialize(struct exchange *self)
{
    struct slice wanted = rpc_member(self->message->params, "protocolVersion");
    size_t index = find_version(wanted);
    if (!jsontext_is_string(wanted)) {
        refuse(self, RPC_INVALID_PARAMS, "\"protocolVersion\" is missing or not a string", NULL);
        return;
    }
    self->table->takes_batches = rpc_says(wanted, WITH_BATCHES);
    answer(self, json_pack("{s:s, s:{s:{}}, s:o, s:o}", "protocolVersion",
                           VERSIONS[index && index < COUNT_OF(VERSIONS) ? index : 1],
                           "capabilities", "tools", "serverInfo", rpc_server_info(), "instructions",
                           instruct(self->table->server.settings)));
}

static void serve_discover(struct exchange *self)
{
    self->stateless = true;
    answer_uncached(self, json_pack("{s:{s:{}}, s:o, s:o}", "capabilities", "tools",
                                    "supportedVersions", list_versions(), "instructions",
                                    instruct(self->table->server.settings)));
}

static void serve_ping(struct exchange *self)
{
    answer(self, json_object());
}

static void serve_list(struct exchange *self)
{
    answer_uncached(self, json_pack("{s:o}", "tools", tools_list()));
}

/* Bad arguments get a result and no error, so that the model sees it and can mend them. */
static void submit(struct exchange *self, const struct tool *tool, struct slice arguments)
{
    struct error error;
    struct mcp_session *session = tools_check(tool, arguments, &error) < 0
                                      ? NULL
                                      : session_table_admit(self->table, tool, arguments, &error);
    if (session) {
        mcp_session_submit(session, call_new(self->table->server.stdio, self->batch, tool,
                                             self->message, self->stateless));
        return;
    }
    AUTO_TOOL_RESULT result = {.failed = true};
    buffer_printf(&result.state, " Nothing ran or changed: %s.", error.text);
    answer(self, tool_result_encode(&result, SLICE("")));
}

static void serve_call(struct exchange *self)
{
    struct slice name = rpc_member(self->message->params, "name");
    struct slice arguments = rpc_member(self->message->params, "arguments");
    const struct tool *tool = tools_find(name);
    struct mcp_session *session;
    if (!jsontext_is_string(name))
        refuse(self, RPC_INVALID_PARAMS, "\"name\" is missing or not a string", NULL);
    else if (!tool)
        refuse_unknown(self, RPC_INVALID_PARAMS, "tool", name);
    else if (arguments.size && !jsontext_opens_object(arguments))
        refuse(self, RPC_INVALID_PARAMS, "\"arguments\" has to be an object", NULL);
    else if (session_table_find_call(self->table, self->message->id, &session))
        refuse(self, RPC_INVALID_REQUEST, "a call with this id is still in flight", NULL);
    else
        submit(self, tool, arguments);
}

static void refuse_version(const struct exchange *self, struct slice version)
{
    struct slice text = jsontext_is_string(version) ? jsontext_unquoted(version) : version;
    refuse(self, RPC_BAD_VERSION, "unsupported protocol version",
           json_pack("{s:o, s:o}", "supported", list_versions(), "requested",
                     jsontree_string(slice_head(text, MAX_QUOTED))));
}

static void serve_request(struct exchange *self)
{
    static const struct {
        const char *name;
        void (*serve)(struct exchange *self);
    } methods[] = {{"initialize", serve_initialize},
                   {"server/discover", serve_discover},
                   {"ping", serve_ping},
                   {"tools/list", serve_list},
                   {"tools/call", serve_call}};
    struct slice version = rpc_member(rpc_member(self->message->params, "_meta"),
                                      "io.modelcontextprotocol/protocolVersion");
    size_t i = 0;
    while (i < COUNT_OF(methods) && !rpc_says(self->message->method, methods[i].name))
        i++;
    self->stateless = find_version(version) == 0;
    if (version.size && find_version(version) == COUNT_OF(VERSIONS))
        refuse_version(self, version);
    else if (i == COUNT_OF(methods))
        refuse_unknown(self, RPC_NO_METHOD, "method", self->message->method);
    else
        methods[i].serve(self);
}

static void cancel(struct session_table *table, struct slice params)
{
    struct mcp_session *session;
    struct call *call = session_table_find_call(table, rpc_member(params, "requestId"), &session);
    if (call)
        mcp_session_cancel(session, call);
}

static void serve_message(struct session_table *table, const struct rpc_message *message,
                          struct batch *batch)
{
    struct exchange self = {table, message, batch, false};
    if (message->code != RPC_OK)
        refuse(&self, message->code, message->problem, NULL);
    else if (message->id.size)
        serve_request(&self);
    else if (rpc_says(message->method, "notifications/cancelled"))
        cancel(table, message->params);
}

void methods_serve(struct session_table *table, const struct rpc_message *message)
{
    size_t count = 0;
    for (struct slice rest = message->batch, item;
         count <= BATCH_MAX_MESSAGES && jsontext_take_item(&rest, &item);)
        count++;
    if (!table->takes_batches || !count || count > BATCH_MAX_MESSAGES) {
        serve_message(table, message, NULL);
        return;
    }
    struct batch *batch = batch_new(table->server.stdio);
    struct rpc_message each;
    for (struct slice rest = message->batch, item; jsontext_take_item(&rest, &item);)
        if (rpc_parse_item(item, &each))
            serve_message(table, &each, batch);
    batch_release(batch);
}
