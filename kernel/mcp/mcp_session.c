#include "kernel/mcp/mcp_session.h"
#include "common/json/jsontext.h"
#include "kernel/journal/journal_file.h"
#include <unistd.h>

#define TICK (500 * MSEC)
/* So long does a context wait for the cell before it, and then tells of it as running. */
#define OVERTAKE_AFTER (1 * SECOND)
/* A kernel ends within 2 s, unless it is stuck. */
#define END_PATIENCE (5 * SECOND)

void mcp_session_tell(struct mcp_session *self, const char *text)
{
    AUTO_FREE char *line = alloc_format("[redoubt] %s", text);
    truncated_add_lines(&self->notices, slice_of(line));
}

void mcp_session_advance_soon(struct mcp_session *self)
{
    loop_start_timer(self->server->loop, &self->advance, 0);
}

/* Calls */

static void conclude(struct mcp_session *self, struct call *call, struct tool_result *result)
{
    AUTO_BUFFER notices = {0};
    if (!call->cancelled) {
        truncated_move(&self->notices, &notices);
        call_reply(call, result, buffer_slice(&notices));
    } else if (!call->tool->read_only) {
        buffer_printf(&notices, "An earlier call of %s was cancelled.%s", call->tool->name,
                      buffer_string(&result->state));
        mcp_session_tell(self, buffer_string(&notices));
    }
    struct call **link = &self->calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    call_free(call);
    mcp_session_advance_soon(self);
}

/* Ends the first call without a kernel's answer. */
static void dismiss(struct mcp_session *self, bool failed, const char *state)
{
    AUTO_TOOL_RESULT result = {.failed = failed};
    if (failed)
        output_buffer_move(&self->output, &result.text, &result.images);
    buffer_printf(&result.state, " %s", state);
    conclude(self, self->calls, &result);
}

/* From a thread of an earlier cell. It goes into the next result. */
static void on_late_output(void *context, const struct client_message *message)
{
    struct mcp_session *self = context;
    if (self->state == MCP_SESSION_READY)
        output_buffer_add(&self->output, message->type, message->content);
}

static void on_output(void *context, const struct client_message *message)
{
    struct call *call = context;
    on_late_output(call->session, message);
    call_press(call, kernel_manager_client(call->session->manager));
}

static void on_done(void *context)
{
    struct call *call = context;
    AUTO_TOOL_RESULT result = {0};
    call_judge(call, &call->session->output, &result);
    if (call->tool->forks && !result.failed)
        call->session->server->add_forks(call->session->server, call, &result);
    conclude(call->session, call, &result);
}

void mcp_session_submit(struct mcp_session *self, struct call *call)
{
    call->session = self;
    call->request = (struct client_request){on_output, on_done, .context = call};
    struct call **link = &self->calls;
    while (*link)
        link = &(*link)->next;
    *link = call;
    mcp_session_advance_soon(self);
}

void mcp_session_cancel(struct mcp_session *self, struct call *call)
{
    call->cancelled = true;
    if (call->request.stage == REQUEST_UNSENT) {
        AUTO_TOOL_RESULT result = {0};
        buffer_printf(&result.state, " It did not run.");
        conclude(self, call, &result);
    } else if (self->state == MCP_SESSION_READY) {
        call_press(call, kernel_manager_client(self->manager));
    }
}

/* The kernel */

/* Its kernel's --session, or NULL. Only one kernel at a time can have a name. The caller frees it.
 */
static char *name_kernel(const struct mcp_session *self)
{
    const char *given = self->server->settings->policy->session;
    bool is_default = !strcmp(self->name, MCP_SESSION_DEFAULT_NAME);
    return !given       ? NULL
           : is_default ? alloc_string(given)
                        : alloc_format("%s.%s", given, self->name);
}

/* Where its state is while it is paused, or a fork that has not started. The caller frees it. */
static char *find_stored(const struct mcp_session *self)
{
    AUTO_FREE char *name = name_kernel(self);
    const char *file = self->manager ? kernel_manager_file(self->manager) : NULL;
    return name || file || self->fork
               ? journal_file_find_paused(&(struct layer_owner){name, .kernel = file}, self->fork)
               : alloc_string("");
}

static void discard_stored(struct mcp_session *self)
{
    AUTO_FREE char *folder = find_stored(self);
    paused_session_remove(folder);
    alloc_free_at(&self->fork);
    alloc_free_at(&self->files);
}

static void vacate(struct mcp_session *self)
{
    kernel_manager_free(self->manager);
    self->manager = NULL;
    self->state = MCP_SESSION_EMPTY;
    loop_stop_timer(self->server->loop, &self->expiry);
    mcp_session_advance_soon(self);
}

static void begin_ending(struct mcp_session *self)
{
    self->state = MCP_SESSION_ENDING;
    output_buffer_free(&self->output);
    kernel_manager_end(self->manager);
    loop_start_timer(self->server->loop, &self->expiry, END_PATIENCE);
}

static void fail_start(struct mcp_session *self)
{
    AUTO_FREE char *text =
        alloc_format("Nothing ran, since the kernel cannot be %s: %s",
                     self->server->settings->existing ? "joined" : "started", self->failure.text);
    if (self->state == MCP_SESSION_RESUMING) {
        kernel_manager_stop(self->manager);
        self->state = MCP_SESSION_PAUSED;
    } else {
        vacate(self);
    }
    if (self->calls)
        dismiss(self, true, text);
}

static void on_ready(void *context, struct slice info)
{
    struct mcp_session *self = context;
    (void)info;
    if (self->state == MCP_SESSION_RESUMING)
        mcp_session_tell(self, "This session was paused while it was idle. Its variables and files "
                               "are kept, but its threads and processes have ended.");
    self->state = MCP_SESSION_READY;
    alloc_free_at(&self->fork);
    alloc_free_at(&self->files);
    mcp_session_advance_soon(self);
}

static void survive_loss(struct mcp_session *self)
{
    const char *text = "The kernel has ended, so the variables are gone. The session starts anew.";
    bool told = false;
    if (self->server->settings->existing)
        text = "The notebook's kernel has ended or been restarted, so its variables may be gone. "
               "Calls go to the one that takes its place.";
    if (kernel_manager_revive(self->manager)) {
        self->state = MCP_SESSION_REVIVING;
        text = "The kernel was killed from outside, and is started again. The variables of "
               "finished cells come back when a cell needs them. Temporary files are gone.";
    } else {
        vacate(self);
    }
    for (; self->calls && self->calls->request.stage != REQUEST_UNSENT; told = true)
        dismiss(self, true, text);
    if (!told)
        mcp_session_tell(self, text);
    mcp_session_advance_soon(self);
}

static bool has_paused(struct mcp_session *self)
{
    AUTO_FREE char *folder = find_stored(self);
    if (!kernel_manager_stop(self->manager) && access(folder, F_OK) == 0)
        self->state = MCP_SESSION_PAUSED;
    return self->state == MCP_SESSION_PAUSED;
}

static void on_lost(void *context, const char *cause)
{
    struct mcp_session *self = context;
    error_set(&self->failure, "%s", cause);
    if (self->state == MCP_SESSION_REVIVING)
        mcp_session_tell(self, "The kernel could not be started again, so the variables are gone.");
    if (self->state == MCP_SESSION_PAUSING && has_paused(self))
        mcp_session_advance_soon(self);
    else if (self->state == MCP_SESSION_READY || self->state == MCP_SESSION_PAUSING)
        survive_loss(self);
    else if (self->state == MCP_SESSION_STARTING || self->state == MCP_SESSION_RESUMING)
        fail_start(self);
    else
        vacate(self);
}

void mcp_session_open(struct mcp_session *self)
{
    static const struct client_events events = {on_ready, on_late_output, on_lost};
    const struct mcp_settings *settings = self->server->settings;
    struct loop *loop = self->server->loop;
    AUTO_STRLIST flags = {0};
    strlist_extend(&flags, settings->flags);
    strlist_add(&flags, "apart");
    AUTO_FREE char *name = name_kernel(self);
    AUTO_FREE char *stored = find_stored(self);
    AUTO_FREE char *origin = self->fork ? alloc_format("--fork=%s", self->fork)
                             : settings->resumes && access(stored, F_OK) == 0
                                 ? alloc_string("--resume")
                                 : NULL;
    if (name)
        strlist_adopt(&flags, alloc_format("session=%s", name));
    if (self->fork)
        strlist_adopt(&flags, alloc_format("files=%s", self->files));
    self->state = MCP_SESSION_STARTING;
    self->manager =
        settings->existing
            ? kernel_manager_attach(loop, settings->existing, &events, self, &self->failure)
            : kernel_manager_launch(loop, settings->policy, &flags, origin, &events, self,
                                    &self->failure);
    if (!self->manager)
        fail_start(self);
}

/* The clocks */

static void take_up(struct mcp_session *self, struct call *call)
{
    bool is_reset = !call->tool->request;
    if (is_reset && self->state == MCP_SESSION_PAUSED) {
        discard_stored(self);
        vacate(self);
    } else if (self->state == MCP_SESSION_PAUSED) {
        self->state = MCP_SESSION_RESUMING;
        if (kernel_manager_resume(self->manager, &self->failure) < 0)
            fail_start(self);
    } else if (is_reset && self->state == MCP_SESSION_EMPTY) {
        if (self->fork || self->server->settings->resumes)
            discard_stored(self);
        dismiss(self, false, "The session has ended, and its variables are gone.");
    } else if (self->state == MCP_SESSION_EMPTY) {
        mcp_session_open(self);
    } else if (self->state == MCP_SESSION_READY && is_reset) {
        call->request.stage = REQUEST_BUSY;
        begin_ending(self);
    } else if (self->state == MCP_SESSION_READY && call->request.stage == REQUEST_UNSENT) {
        call_send(call, kernel_manager_client(self->manager));
    }
}

static void advance(void *context)
{
    struct mcp_session *self = context;
    const struct mcp_server *server = self->server;
    if (self->calls && !stdio_is_congested(server->stdio))
        take_up(self, self->calls);
    if (self->calls && !self->tick.running)
        loop_start_timer(server->loop, &self->tick, TICK);
    if (self->state == MCP_SESSION_READY && !self->calls && server->settings->idle)
        loop_start_timer(server->loop, &self->expiry, server->settings->idle);
    else if (self->state != MCP_SESSION_ENDING)
        loop_stop_timer(server->loop, &self->expiry);
    server->on_change(server->context);
}

static void tick(void *context)
{
    struct mcp_session *self = context;
    struct call *first = self->calls;
    if (!first)
        return;
    loop_start_timer(self->server->loop, &self->tick, TICK);
    for (const struct call *call = first; call; call = call->next)
        call_report_progress(call, buffer_slice(&self->output.latest));
    if (self->state != MCP_SESSION_READY || first->request.stage == REQUEST_UNSENT)
        return;
    call_press(first, kernel_manager_client(self->manager));
    struct call *second = first->next;
    if (second && second->tool->overtakes && second->request.stage == REQUEST_UNSENT &&
        !first->cancelled && units_now() - first->sent >= OVERTAKE_AFTER)
        call_send(second, kernel_manager_client(self->manager));
}

/* One that cannot be paused, as on a full disk, goes on. */
static void on_pause_answered(void *context)
{
    struct mcp_session *self = context;
    if (!slice_equals(jsontext_member(buffer_slice(&self->pause.reply), "status"), "\"ok\""))
        self->state = MCP_SESSION_READY;
    mcp_session_advance_soon(self);
}

static void expire(void *context)
{
    struct mcp_session *self = context;
    if (self->state == MCP_SESSION_ENDING) {
        vacate(self);
    } else if (self->state == MCP_SESSION_READY && !self->calls) {
        buffer_free(&self->pause.reply);
        buffer_free(&self->pause.metadata);
        self->pause = (struct client_request){.done = on_pause_answered, .context = self};
        self->state = MCP_SESSION_PAUSING;
        client_ask(kernel_manager_client(self->manager), &self->pause, "redoubt_pause_request",
                   SLICE("{}"), SLICE("{}"));
    }
}

struct mcp_session *mcp_session_new(struct mcp_server *server, const char *name)
{
    struct mcp_session *self = alloc_zeroed(sizeof *self);
    *self = (struct mcp_session){.server = server,
                                 .name = alloc_string(name),
                                 .advance = {.callback = advance, .context = self},
                                 .tick = {.callback = tick, .context = self},
                                 .expiry = {.callback = expire, .context = self}};
    return self;
}

void mcp_session_free(struct mcp_session *self)
{
    if (self->manager)
        kernel_manager_stop(self->manager);
    if (self->fork || !self->server->settings->policy->session)
        discard_stored(self);
    kernel_manager_free(self->manager);
    buffer_free(&self->pause.reply);
    buffer_free(&self->pause.metadata);
    for (struct call *call; (call = self->calls); call_free(call))
        self->calls = call->next;
    loop_stop_timer(self->server->loop, &self->advance);
    loop_stop_timer(self->server->loop, &self->tick);
    loop_stop_timer(self->server->loop, &self->expiry);
    output_buffer_free(&self->output);
    truncated_free(&self->notices);
    free(self->name);
    free(self);
}
