#include "kernel/mcp/session_table.h"

#include "common/json/jsontext.h"
#include "common/name.h"
#include "kernel/journal/journal_file.h"

#define MAX_CALLS 1024
#define MAX_QUEUED_SIZE (64 * MIB)
/* Sessions that have ended, and are kept only to say so. */
#define MAX_REMEMBERED 256
/* With those that are paused, and forks that have not started. */
#define MAX_OPEN 256

static bool is_open(const struct mcp_session *session)
{
    return session->state != MCP_SESSION_EMPTY || session->calls || session->fork;
}

/* Whether it has a kernel, or is about to. A reset starts none. */
static bool has_place(const struct mcp_session *session)
{
    const struct call *call = session->calls;
    while (call && !call->tool->request)
        call = call->next;
    return call || (session->state != MCP_SESSION_EMPTY && session->state != MCP_SESSION_PAUSED);
}

static int check_queue(const struct session_table *self, size_t more, struct error *error)
{
    size_t count = 0;
    for (const struct mcp_session *session = self->sessions; session; session = session->next) {
        for (const struct call *call = session->calls; call; call = call->next, count++)
            more += call->request.stage == REQUEST_UNSENT ? buffer_size(&call->content) : 0;
    }
    if (count < MAX_CALLS && more <= MAX_QUEUED_SIZE)
        return 0;
    return error_set(error, "too much is waiting already (%d calls or %s); wait for a reply",
                     MAX_CALLS, units_size(MAX_QUEUED_SIZE).text);
}

static int check_room(const struct session_table *self, struct error *error)
{
    AUTO_BUFFER names = {0};
    uint64_t most = self->server.settings->max_sessions;
    uint64_t count = 0;
    for (const struct mcp_session *session = self->sessions; session; session = session->next)
        if (has_place(session))
            buffer_printf(&names, "%s%s", count++ ? ", " : "", session->name);
    if (count < most)
        return 0;
    return error_set(error,
                     "the limit of %ju sessions (--max-sessions) is reached; use or `reset` one "
                     "of: %s",
                     (uintmax_t)most, buffer_string(&names));
}

static int check_total(const struct session_table *self, size_t more, struct error *error)
{
    for (const struct mcp_session *session = self->sessions; session; session = session->next)
        more += is_open(session);
    return more <= MAX_OPEN ? 0
                            : error_set(error,
                                        "there would be more than %d sessions, with those that are "
                                        "paused; `reset` some",
                                        MAX_OPEN);
}

static struct mcp_session **find(struct session_table *self, const char *name)
{
    struct mcp_session **link = &self->sessions;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

static int check_options(const struct session_table *self, const struct tool *tool,
                         struct buffer *name, struct error *error)
{
    bool existing = self->server.settings->existing != NULL;
    if (existing && !tool->request)
        return error_set(error, "this kernel is the user's own (--existing), so only they can "
                                "restart it; `undo` takes cells back");
    if (existing && tool->forks)
        return error_set(error, "there is only the user's own kernel (--existing); use `snapshot`");
    if (existing && !slice_equals(buffer_slice(name), MCP_SESSION_DEFAULT_NAME))
        return error_set(error, "there is only the user's own kernel (--existing); omit `session`");
    AUTO_BUFFER masked = {0};
    buffer_append_masked(&masked, slice_head(buffer_slice(name), 200));
    return name_check(buffer_string(&masked), error) < 0 ? error_wrap(error, "\"session\"") : 0;
}

static void forget_ended(struct session_table *self)
{
    size_t count = 0;
    for (const struct mcp_session *session = self->sessions; session; session = session->next)
        count += !is_open(session);
    for (struct mcp_session **link = &self->sessions, *session; (session = *link);) {
        if (is_open(session) || (buffer_size(&session->notices.head) && count <= MAX_REMEMBERED)) {
            link = &session->next;
            continue;
        }
        count--;
        *link = session->next;
        mcp_session_free(session);
    }
}

struct mcp_session *session_table_admit(struct session_table *self, const struct tool *tool,
                                        struct slice arguments, struct error *error)
{
    AUTO_BUFFER name = jsontext_decode(rpc_member(arguments, "session"));
    if (!buffer_size(&name))
        buffer_printf(&name, MCP_SESSION_DEFAULT_NAME);
    if (check_options(self, tool, &name, error) < 0 || check_queue(self, arguments.size, error) < 0)
        return NULL;
    forget_ended(self);
    struct mcp_session **link = find(self, buffer_string(&name));
    if (tool->request && !(*link && is_open(*link)) && check_total(self, 1, error) < 0)
        return NULL;
    if (tool->request && !(*link && has_place(*link)) && check_room(self, error) < 0)
        return NULL;
    if (*link)
        return *link;
    *link = mcp_session_new(&self->server, buffer_string(&name));
    /* A misspelt name would otherwise look like lost variables. */
    if (tool->request && strcmp((*link)->name, MCP_SESSION_DEFAULT_NAME) != 0)
        mcp_session_tell(*link, "This is a new session.");
    return *link;
}

static int name_forks(struct session_table *self, const struct call *call, size_t count,
                      struct strlist *names, struct error *error)
{
    struct slice given = buffer_slice(&call->name);
    AUTO_FREE char *start = given.size ? slice_copy(given) : alloc_string("fork");
    for (size_t number = 1; names->count < count; number++) {
        AUTO_FREE char *name =
            given.size && count == 1 ? alloc_string(start) : alloc_format("%s-%zu", start, number);
        const struct mcp_session *other = *find(self, name);
        if (name_check(name, error) < 0)
            return -EINVAL;
        if (!other || !is_open(other))
            strlist_add(names, name);
        else if (given.size)
            return error_set(error, "there is a session '%s' already", name);
    }
    return check_total(self, count, error);
}

void session_table_add_forks(struct mcp_server *server, const struct call *call,
                             struct tool_result *result)
{
    struct session_table *self = (struct session_table *)server;
    struct slice reply = buffer_slice(&call->request.reply);
    struct slice rest = jsontext_inside(jsontext_member(reply, "forks"));
    AUTO_STRLIST ids = {0};
    AUTO_STRLIST names = {0};
    struct error error = {0};
    for (struct slice id; jsontext_take_item(&rest, &id);)
        strlist_adopt(&ids, slice_copy(jsontext_unquoted(id)));
    result->failed = call->cancelled || name_forks(self, call, ids.count, &names, &error) < 0;
    buffer_printf(&result->state,
                  result->failed ? " No fork was made. %s" : " The new sessions are%s", error.text);
    for (size_t i = 0; i < ids.count; i++) {
        if (result->failed || i >= names.count) {
            AUTO_FREE char *folder = journal_file_find_paused(NULL, ids.items[i]);
            paused_session_remove(folder);
            continue;
        }
        struct mcp_session **link = find(self, names.items[i]);
        *link = *link ? *link : mcp_session_new(server, names.items[i]);
        (*link)->fork = alloc_string(ids.items[i]);
        (*link)->files = slice_copy(jsontext_unquoted(jsontext_member(reply, "files")));
        buffer_printf(&result->state, " %s%s", names.items[i], i + 1 < ids.count ? "," : ".");
    }
}

struct call *session_table_find_call(const struct session_table *self, struct slice id,
                                     struct mcp_session **session)
{
    for (*session = self->sessions; *session; *session = (*session)->next)
        for (struct call *call = (*session)->calls; call; call = call->next)
            if (!call->cancelled && slice_equals(id, call->id))
                return call;
    return NULL;
}

bool session_table_has_calls(const struct session_table *self)
{
    const struct mcp_session *session = self->sessions;
    while (session && !session->calls)
        session = session->next;
    return session != NULL;
}

bool session_table_is_starting(const struct session_table *self)
{
    const struct mcp_session *session = self->sessions;
    while (session &&
           !(session->calls &&
             (session->state == MCP_SESSION_STARTING || session->state >= MCP_SESSION_PAUSING) &&
             session->state != MCP_SESSION_ENDING))
        session = session->next;
    return session != NULL;
}

void session_table_abandon(struct session_table *self, const char *reason)
{
    for (struct mcp_session *session = self->sessions; session; session = session->next) {
        for (struct call *call = session->calls, *next; call; call = next) {
            next = call->next;
            if (!call->cancelled)
                rpc_append_error(batch_output(call->batch, call->stdio), slice_of(call->id),
                                 RPC_UNAVAILABLE, reason, NULL);
            mcp_session_cancel(session, call);
        }
    }
}

void session_table_free(struct session_table *self)
{
    for (struct mcp_session *session = self->sessions; session; session = session->next)
        kernel_manager_end(session->manager);
    for (struct mcp_session *session; (session = self->sessions); mcp_session_free(session))
        self->sessions = session->next;
}
