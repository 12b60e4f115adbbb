#include "kernel/jupyter/debugger.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "kernel/jupyter/server_state.h"
#include "kernel/output/bundles.h"

#define MAX_WAITING_SIZE (16 * MIB)
#define MAX_SETUP_SIZE (16 * MIB)
#define SETUP_COMMANDS                                                                             \
    "initialize attach dumpCell setBreakpoints setExceptionBreakpoints setFunctionBreakpoints"
#define EVENTS "initialized stopped continued thread breakpoint module output"
/* As in worker/ipython/compiler.py. */
#define HASH_SEED 0xC70F6907

static struct slice command_of(const struct request *request)
{
    return jsontext_unquoted(request_field(request, "command"));
}

/* `body` is empty or an object, and `failure` empty or a JSON string. */
static void respond(struct server *server, struct request *request, struct slice body,
                    struct slice failure)
{
    AUTO_BUFFER content = {0};
    jsontree_append_new(&content,
                        json_pack("{s:s, s:I, s:I, s:o, s:b}", "type", "response", "seq",
                                  (json_int_t)++server->debugger.serial, "request_seq",
                                  (json_int_t)jsontext_count(request_field(request, "seq"), 0),
                                  "command", jsontree_string(slice_head(command_of(request), KIB)),
                                  "success", !failure.size));
    json_edit_set(&content, "body", body.size ? body : SLICE("{}"));
    if (failure.size)
        json_edit_set(&content, "message", failure);
    server_conclude(server, request, SLICE("{}"), buffer_slice(&content));
}

static void fail_all(struct server *server, struct request_queue *queue, struct slice failure)
{
    for (struct request *request; (request = request_queue_take(queue, NULL));)
        respond(server, request, SLICE(""), failure);
}

static void announce(struct server *server, struct slice name, struct slice body)
{
    AUTO_BUFFER content = {0};
    jsontree_append_new(&content, json_pack("{s:s, s:I, s:o}", "type", "event", "seq",
                                            (json_int_t)++server->debugger.serial, "event",
                                            jsontree_string(name)));
    json_edit_set(&content, "body", jsontext_opens_object(body) ? body : SLICE("{}"));
    iopub_announce(server->iopub, SLICE("{}"), "debug_event", buffer_slice(&content));
}

static bool is_started(const struct debugger *self)
{
    return json_object_get(self->setup, "initialize");
}

static void note_stopped(struct server *server, json_int_t thread)
{
    server->debugger.stopped = thread;
    session_stop_clock(server->session, thread != 0);
}

/* For threads that will not say so themselves. */
static void announce_continued(struct server *server)
{
    AUTO_FREE char *body =
        alloc_format("{\"threadId\":%lld,\"allThreadsContinued\":true}", server->debugger.stopped);
    if (!server->debugger.stopped)
        return;
    announce(server, SLICE("continued"), slice_of(body));
    note_stopped(server, 0);
}

/* Requests */

static void answer_info(struct server *server, struct request *request)
{
    const struct debugger *self = &server->debugger;
    json_t *breakpoints = json_array();
    const char *key;
    json_t *each;
    json_object_foreach (self->setup, key, each) {
        json_t *path;
        json_t *lines;
        if (!json_unpack(each, "{s:{s:{s:o}, s:o}}", "arguments", "source", "path", &path,
                         "breakpoints", &lines))
            json_array_append_new(breakpoints,
                                  json_pack("{s:O, s:O}", "source", path, "breakpoints", lines));
    }
    struct slice folder = jsontext_member(buffer_slice(&server->info), "cell_folder");
    AUTO_BUFFER body = {0};
    jsontree_append_new(
        &body,
        json_pack("{s:b, s:s, s:I, s:o, s:s, s:o, s:o, s:b, s:[s], s:b}", "isStarted",
                  is_started(self), "hashMethod", "Murmur2", "hashSeed", (json_int_t)HASH_SEED,
                  "tmpFilePrefix", jsontree_string(jsontext_unquoted(folder)), "tmpFileSuffix",
                  ".py", "breakpoints", breakpoints, "stoppedThreads",
                  self->stopped ? json_pack("[I]", self->stopped) : json_array(), "richRendering",
                  true, "exceptionPaths", "Python Exceptions", "copyToGlobals", true));
    respond(server, request, buffer_slice(&body), SLICE(""));
}

static json_t *load(const struct request *request)
{
    return jsontree_load(request->wire.parts[WIRE_CONTENT], MAX_WAITING_SIZE, JSON_ALLOW_NUL);
}

/* A request has the epoch of its interpreter's setup, which goes by another pipe. */
static void send_waiting(struct server *server)
{
    struct debugger *self = &server->debugger;
    if (!self->is_set_up) {
        AUTO_BUFFER setup = {0};
        jsontree_append_new(&setup, json_pack("{s:I, s:O}", "epoch", (json_int_t)++self->epoch,
                                              "requests", self->setup));
        self->is_set_up = session_debug(server->session, FRAME_DEBUG_SETUP, buffer_slice(&setup));
    }
    for (struct request *request;
         self->is_set_up && (request = request_queue_take(&self->unsent, NULL));) {
        AUTO_BUFFER line = {0};
        request->job.id = ++self->serial;
        /* The dead interpreter may have read half a line. */
        buffer_printf(&line, "\n");
        jsontree_append_new(&line, json_pack("[I, I, o]", (json_int_t)self->epoch,
                                             (json_int_t)request->job.id, load(request)));
        buffer_printf(&line, "\n");
        request_queue_push(&self->sent, request);
        session_debug(server->session, FRAME_DEBUG, buffer_slice(&line));
    }
}

void debugger_serve(struct server *server, struct request *request)
{
    struct debugger *self = &server->debugger;
    struct slice command = command_of(request);
    json_auto_t *content = load(request);
    if (slice_equals(command, "debugInfo")) {
        answer_info(server, request);
    } else if (!jsontext_bool(jsontext_member(buffer_slice(&server->info), "debugger"), false)) {
        respond(server, request, SLICE(""),
                SLICE("\"to debug, install debugpy in the kernel's Python, and restart it\""));
    } else if (!command.size || !content) {
        respond(server, request, SLICE(""),
                SLICE("\"the request has no command, is over 16 MiB, or is not Unicode\""));
    } else if (self->unsent.size + self->sent.size > MAX_WAITING_SIZE) {
        respond(server, request, SLICE(""), SLICE("\"16 MiB of requests are waiting\""));
    } else if (self->setup_size > MAX_SETUP_SIZE && slice_equals(command, "dumpCell")) {
        respond(server, request, SLICE(""),
                SLICE("\"the debugger has 16 MiB of cells; turn it off and on again\""));
    } else {
        self->setup = self->setup ?: json_object();
        request_queue_push(&self->unsent, request);
        send_waiting(server);
    }
}

/* Responses and events */

/* It replaces an earlier one for the same code or file. */
static void remember(struct debugger *self, const struct request *request)
{
    struct slice arguments = request_field(request, "arguments");
    struct slice code = jsontext_member(arguments, "code");
    struct slice path = jsontext_member(jsontext_member(arguments, "source"), "path");
    AUTO_FREE char *key = alloc_format("%.*s%.*s%.*s", SLICE_ARGS(command_of(request)),
                                       SLICE_ARGS(code), SLICE_ARGS(path));
    self->setup_size += json_object_get(self->setup, key) ? 0 : code.size;
    json_object_set_new(self->setup, key, load(request));
}

static struct request *take_sent(struct debugger *self, uint64_t id)
{
    struct request_queue all = self->sent;
    struct request *found = NULL;
    self->sent = (struct request_queue){0};
    for (struct request *request; (request = request_queue_take(&all, NULL));)
        if (request->job.id == id)
            found = request;
        else
            request_queue_push(&self->sent, request);
    return found;
}

static void take_response(struct server *server, struct request *request, struct slice body,
                          struct slice failure)
{
    struct debugger *self = &server->debugger;
    struct slice command = command_of(request);
    AUTO_BUFFER filtered = {0};
    if (!failure.size && slice_is_among(command, SETUP_COMMANDS))
        remember(self, request);
    if (slice_equals(command, "disconnect")) {
        announce_continued(server);
        json_object_clear(self->setup);
        self->setup_size = 0;
    }
    if (body.size && slice_equals(command, "richInspectVariables") &&
        server->policy->active_output != ACTIVE_OUTPUT_ALLOW) {
        bundles_filter_output(server->policy, body, &filtered);
        body = buffer_slice(&filtered);
    }
    respond(server, request, body, failure);
}

void debugger_on_message(void *context, struct slice message)
{
    struct server *server = context;
    struct slice event = jsontext_unquoted(jsontext_member(message, "event"));
    struct slice body = jsontext_member(message, "body");
    struct slice failure = jsontext_member(message, "failure");
    struct request *request =
        take_sent(&server->debugger, jsontext_count(jsontext_member(message, "id"), 0));
    if (request) {
        take_response(server, request, jsontext_opens_object(body) ? body : SLICE(""),
                      slice_starts_with(failure, "\"") ? failure : SLICE(""));
    } else if (is_started(&server->debugger) && slice_is_among(event, EVENTS)) {
        if (slice_equals(event, "stopped"))
            note_stopped(server, (uint32_t)jsontext_count(jsontext_member(body, "threadId"), 0));
        else if (slice_equals(event, "continued"))
            note_stopped(server, 0);
        announce(server, event, body);
    }
}

void debugger_on_life(void *context, bool is_up)
{
    struct server *server = context;
    struct debugger *self = &server->debugger;
    self->is_set_up = false;
    fail_all(server, &self->sent, SLICE("\"the interpreter has ended meanwhile\""));
    announce_continued(server);
    if (is_up && self->setup)
        send_waiting(server);
}

void debugger_close(struct server *server)
{
    struct debugger *self = &server->debugger;
    fail_all(server, &self->sent, SLICE("\"the kernel has been shut down\""));
    fail_all(server, &self->unsent, SLICE("\"the kernel has been shut down\""));
    json_decref(self->setup);
    self->setup = NULL;
}
