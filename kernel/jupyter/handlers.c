#include "kernel/jupyter/handlers.h"

#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "common/version.h"
#include "kernel/jupyter/execute.h"
#include "sandbox/policy/backend.h"
#include "sandbox/state/changes.h"

#define MAX_CONTEXT_REQUESTS_SIZE (1 * MIB)
#define MAX_PATHS_SIZE (4 * MIB)
#define NO_SUBSHELL "there is no subshell with its \"subshell_id\""

static void answer(struct server *server, struct request *request, const char *status,
                   struct slice content)
{
    AUTO_BUFFER metadata = {0};
    execute_append_metadata(request, status, NULL, &metadata);
    server_conclude(server, request, buffer_slice(&metadata), content);
}

/* Takes over `content`. */
static void answer_ok(struct server *server, struct request *request, json_t *content)
{
    AUTO_BUFFER text = {0};
    json_object_set_new(content, "status", json_string("ok"));
    jsontree_append_new(&text, content);
    answer(server, request, "ok", buffer_slice(&text));
}

static void refuse(struct server *server, struct request *request, const char *name,
                   const char *why)
{
    AUTO_FREE char *text = alloc_format("the kernel refused this %s: %s", request->wire.type, why);
    AUTO_KERNEL_ERROR fault = {0};
    AUTO_BUFFER content = {0};
    log_line("refused a %s on %s: %s", request->wire.type, CHANNEL_NAMES[request->channel], why);
    request->count = session_count_for(server->session, &(struct job){0});
    kernel_error_set(&fault, name, text);
    execute_append_fault(request, &fault, SLICE(""), &content);
    if (execute_is(request))
        server_announce_fault(server, request, &fault, SLICE(""));
    answer(server, request, "error", buffer_slice(&content));
}

static void serve_kernel_info(struct server *server, struct request *request)
{
    static const char *const shared[] = {"language_info", "banner", "help_links"};
    json_auto_t *info = jsontree_load(buffer_slice(&server->info), SIZE_MAX, 0);
    bool debugs = json_is_true(json_object_get(info, "debugger"));
    json_t *content =
        json_pack("{s:s, s:s, s:s, s:b, s:[s*, s*]}", "protocol_version", WIRE_PROTOCOL_VERSION,
                  "implementation", "redoubt", "implementation_version", REDOUBT_VERSION,
                  "debugger", debugs, "supported_features", debugs ? "debugger" : NULL,
                  server->has_threads ? "kernel subshells" : NULL);
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        json_object_set(content, shared[i], json_object_get(info, shared[i]));
    answer_ok(server, request, content);
}

static void serve_shutdown(struct server *server, struct request *request)
{
    bool restart = jsontext_bool(request_field(request, "restart"), false);
    AUTO_BUFFER content = {0};
    jsontree_append_new(&content, json_pack("{s:s, s:b}", "status", "ok", "restart", restart));
    /* So that the other clients learn of it. */
    iopub_announce(server->iopub, request_header(request), "shutdown_reply",
                   buffer_slice(&content));
    answer(server, request, "ok", buffer_slice(&content));
    server_shut_down(server);
}

static void serve_interrupt(struct server *server, struct request *request)
{
    server_interrupt(server);
    answer_ok(server, request, json_object());
}

static void serve_comm_info(struct server *server, struct request *request)
{
    AUTO_BUFFER content = {0};
    comms_append_info(server->comms, request->wire.parts[WIRE_CONTENT], &content);
    answer(server, request, "ok", buffer_slice(&content));
}

static void serve_connect(struct server *server, struct request *request)
{
    json_t *content = json_object();
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        AUTO_FREE char *key = alloc_format("%s_port", CHANNEL_NAMES[i]);
        json_object_set_new(content, key, json_integer(server->connection->ports[i]));
    }
    answer_ok(server, request, content);
}

static void serve_create_subshell(struct server *server, struct request *request)
{
    const struct shell *shell = shells_create(&server->shells);
    AUTO_FREE char *why = alloc_format("there can be at most %d", SHELLS_MAX_SUBSHELLS);
    if (shell)
        answer_ok(server, request, json_pack("{s:s}", "subshell_id", shell->id));
    else
        refuse(server, request, "Refused", why);
}

static void serve_delete_subshell(struct server *server, struct request *request)
{
    struct shell *shell = shells_find(&server->shells, request_field(request, "subshell_id"));
    if (!shell || shell == &server->shells.main) {
        refuse(server, request, "BadRequest", NO_SUBSHELL);
        return;
    }
    shells_delete(shell);
    answer_ok(server, request, json_object());
}

static void serve_list_subshells(struct server *server, struct request *request)
{
    answer_ok(server, request, json_pack("{s:o}", "subshell_id", shells_list(&server->shells)));
}

static void serve_execute(struct server *server, struct request *request)
{
    struct error error;
    if (execute_parse(request, &error) < 0) {
        refuse(server, request, "BadRequest", error.text);
        return;
    }
    request->job.shows_reruns = server->has_extension;
    request->count = session_count_for(server->session, &request->job);
    if (request->job.place == PLACE_ALONE)
        server_announce_input(server, request);
    server_submit(server, request, JOB_EXECUTE);
}

static void serve_lookup(struct server *server, struct request *request)
{
    server_submit(server, request, JOB_LOOKUP);
}

static void serve_other(struct server *server, struct request *request)
{
    comms_observe(server->comms, request->wire.type, request->wire.parts[WIRE_CONTENT]);
    server_submit(server, request, JOB_OTHER);
}

static void serve_history_job(struct server *server, struct request *request, enum job_kind kind)
{
    uint64_t count = jsontext_count(request_field(request, "execution"), 0);
    request->job.execution = (uint32_t)count;
    if (!count || count > UINT32_MAX)
        refuse(server, request, "BadRequest", "its \"execution\" is missing or not a count");
    else
        server_submit(server, request, kind);
}

static void serve_rewind(struct server *server, struct request *request)
{
    serve_history_job(server, request, JOB_REWIND);
}

static void serve_reuse(struct server *server, struct request *request)
{
    serve_history_job(server, request, JOB_REUSE);
}

static void serve_pause(struct server *server, struct request *request)
{
    server_submit(server, request, JOB_PAUSE);
}

static void serve_fork(struct server *server, struct request *request)
{
    uint64_t count = jsontext_count(request_field(request, "count"), 0);
    AUTO_FREE char *why = alloc_format("its \"count\" has to be from 1 to %d", JOB_MAX_FORKS);
    request->job.count = (uint32_t)count;
    request->job.is_transient = jsontext_bool(request_field(request, "transient"), false);
    request->job.with_memory = jsontext_bool(request_field(request, "memory"), true);
    if (!count || count > JOB_MAX_FORKS)
        refuse(server, request, "BadRequest", why);
    else
        server_submit(server, request, JOB_FORK);
}

static void serve_adopt(struct server *server, struct request *request)
{
    request->job.fork = jsontext_unquoted(request_field(request, "fork"));
    server_submit(server, request, JOB_ADOPT);
}

static void serve_changes(struct server *server, struct request *request)
{
    struct step_options *review = &request->job.review;
    AUTO_FREE char *token = slice_copy(jsontext_unquoted(request_field(request, "token")));
    json_auto_t *paths = jsontree_load(request_field(request, "paths"), MAX_PATHS_SIZE, 0);
    bool is_fit = json_is_array(paths);
    review->subject = strtoull(token, NULL, 10);
    strlist_adopt(&review->words, slice_copy(jsontext_unquoted(request_field(request, "action"))));
    for (size_t i = 0; is_fit && i < json_array_size(paths); i++)
        if ((is_fit = json_string_length(json_array_get(paths, i)) > 0))
            strlist_add(&review->words, json_string_value(json_array_get(paths, i)));
    if (!changes_has_action(review->words.items[0]))
        refuse(server, request, "BadRequest", "its \"action\" is not list, diff, apply or discard");
    else if (!is_fit)
        refuse(server, request, "BadRequest", "its \"paths\" are no list of paths, or over 4 MiB");
    else
        server_submit(server, request, JOB_REVIEW);
}

/* Another back end's sandbox may not see at once what the host writes, nor open its pipes. */
static void serve_transfer(struct server *server, struct request *request)
{
    const struct backend *backend = server->policy->backends[server->policy->backend];
    bool is_shared = !backend->list_command && !(backend->traits & BACKEND_NEEDS_ADAPTER);
    const char *saved = server->source->journal.saved;
    answer_ok(server, request,
              json_pack("{s:o?}", "folder", is_shared && saved ? json_string(saved) : NULL));
}

static void serve_state(struct server *server, struct request *request)
{
    server->has_extension = true;
    answer_ok(server, request, session_make_overview(server->session));
}

static struct context_options options_of(const struct request *request)
{
    struct slice budget = request_field(request, "budget");
    bool given = budget.size && !slice_equals(budget, "null");
    return (struct context_options){given ? jsontext_count(budget, 0) : CONTEXT_DEFAULT_BUDGET,
                                    jsontext_unquoted(request_field(request, "cell_id"))};
}

static void answer_context(struct server *server, struct request *request)
{
    AUTO_BUFFER text = {0};
    AUTO_BUFFER content = {0};
    struct context_options options = options_of(request);
    session_append_context(server->session, &options, &text, &content);
    answer_ok(server, request,
              json_pack("{s:o?, s:o}", "context",
                        jsontree_load(buffer_slice(&content), SIZE_MAX, JSON_ALLOW_NUL), "text",
                        jsontree_string(buffer_slice(&text))));
}

void handlers_on_variables_listed(void *server)
{
    struct server *self = server;
    for (struct request *request; (request = request_queue_take(&self->context_requests, NULL));)
        answer_context(self, request);
}

static void serve_context(struct server *server, struct request *request)
{
    struct context_options options = options_of(request);
    struct error error;
    if (context_check_options(&options, &error) < 0)
        refuse(server, request, "BadRequest", error.text);
    else if (server->context_requests.size < MAX_CONTEXT_REQUESTS_SIZE &&
             session_list_variables(server->session))
        request_queue_push(&server->context_requests, request);
    else
        answer_context(server, request);
}

enum turn {
    IN_TURN,
    BESIDE_CELL, /* if that is of another shell */
    BESIDE_AWAIT,
    URGENT_ON_CONTROL,
    URGENT,
};

static const struct handler {
    const char *type;
    enum turn turn;
    void (*serve)(struct server *server, struct request *request);
} HANDLERS[] = {
    {"execute_request", BESIDE_CELL, serve_execute},
    {"complete_request", BESIDE_CELL, serve_lookup},
    {"inspect_request", BESIDE_CELL, serve_lookup},
    {"history_request", BESIDE_CELL, serve_lookup},
    {"is_complete_request", BESIDE_CELL, serve_other},
    {"comm_open", BESIDE_AWAIT, serve_other},
    {"comm_msg", BESIDE_AWAIT, serve_other},
    {"comm_close", BESIDE_AWAIT, serve_other},
    {"comm_info_request", URGENT_ON_CONTROL, serve_comm_info},
    {"connect_request", URGENT_ON_CONTROL, serve_connect},
    {"kernel_info_request", URGENT_ON_CONTROL, serve_kernel_info},
    {"redoubt_rewind_request", IN_TURN, serve_rewind},
    {"redoubt_reuse_request", IN_TURN, serve_reuse},
    {"redoubt_pause_request", IN_TURN, serve_pause},
    {"redoubt_fork_request", IN_TURN, serve_fork},
    {"redoubt_adopt_request", IN_TURN, serve_adopt},
    {"redoubt_changes_request", IN_TURN, serve_changes},
    {"redoubt_transfer_request", IN_TURN, serve_transfer},
    {"redoubt_value_request", IN_TURN, serve_lookup},
    {"redoubt_process_request", IN_TURN, serve_other},
    {"redoubt_file_request", IN_TURN, serve_other},
    {"redoubt_analyse_request", IN_TURN, serve_other},
    {"redoubt_context_request", URGENT, serve_context},
    {"redoubt_state_request", URGENT, serve_state},
    {"create_subshell_request", URGENT, serve_create_subshell},
    {"delete_subshell_request", URGENT, serve_delete_subshell},
    {"list_subshell_request", URGENT, serve_list_subshells},
    {"debug_request", URGENT, debugger_serve},
    {"interrupt_request", URGENT, serve_interrupt},
    {"shutdown_request", URGENT, serve_shutdown},
};

static const struct handler *find_handler(const struct request *request)
{
    static const struct handler unknown = {"", URGENT_ON_CONTROL, NULL};
    for (size_t i = 0; i < COUNT_OF(HANDLERS); i++)
        if (!strcmp(HANDLERS[i].type, request->wire.type))
            return &HANDLERS[i];
    return &unknown;
}

bool handlers_is_urgent(const struct request *request)
{
    enum turn turn = find_handler(request)->turn;
    /* JupyterLab, whose headers all have that member, opens no subshell before it has the reply. */
    bool is_greeting = !strcmp(request->wire.type, "kernel_info_request") &&
                       jsontext_member(request_header(request), "subshell_id").size;
    return turn == URGENT || is_greeting ||
           (turn == URGENT_ON_CONTROL && request->channel == CHANNEL_CONTROL);
}

bool handlers_is_comm(const struct request *request)
{
    return find_handler(request)->turn == BESIDE_AWAIT;
}

bool handlers_can_run_beside(const struct request *request)
{
    return find_handler(request)->turn != IN_TURN;
}

void handlers_serve(struct server *server, struct request *request)
{
    const struct handler *handler = find_handler(request);
    bool too_late =
        !server->session || (server->phase == SERVER_CLOSING && handler->turn < URGENT_ON_CONTROL);
    struct error error;
    /* Debug requests overtake a slow one, but clients expect one `busy` at a time on control. */
    if (handler->serve != debugger_serve)
        server_announce_busy(server, request);
    request->started = wire_date_now();
    if (request->aborted || too_late)
        answer(server, request, "aborted", SLICE("{\"status\":\"aborted\"}"));
    else if (!handler->serve)
        refuse(server, request, "UnknownRequest", "it does not know this type of message");
    else if (!request->shell && !handlers_is_urgent(request))
        refuse(server, request, "BadRequest", NO_SUBSHELL);
    else if (request_check(request, &error) < 0)
        refuse(server, request, "BadRequest", error.text);
    else
        handler->serve(server, request);
}
