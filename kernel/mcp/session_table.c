#include "kernel/mcp/session_table.h"

#include "common/json/jsontext.h"
#include "common/os/path.h"

#include <string.h>

#define MAX_CALLS 1024
#define MAX_QUEUED_SIZE (64 * MIB)
/* Sessions that have ended, and are kept only to say so. */
#define MAX_REMEMBERED 256

static bool is_open(const struct seat *seat)
{
    return seat->state != SEAT_EMPTY || seat->calls;
}

/* Whether it has a kernel, or is about to. A reset starts none. */
static bool has_place(const struct seat *seat)
{
    const struct call *call = seat->calls;
    while (call && !call->tool->request)
        call = call->next;
    return call || seat->state != SEAT_EMPTY;
}

static int check_queue(const struct roster *self, size_t more, struct error *error)
{
    size_t count = 0;
    for (const struct seat *seat = self->seats; seat; seat = seat->next) {
        for (const struct call *call = seat->calls; call; call = call->next, count++)
            more += call->stage == CALL_QUEUED ? buffer_size(&call->content) : 0;
    }
    if (count < MAX_CALLS && more <= MAX_QUEUED_SIZE)
        return 0;
    return error_set(error, "too much is waiting already (%d calls or %s); wait for a reply",
                     MAX_CALLS, units_size(MAX_QUEUED_SIZE).text);
}

static int check_room(const struct roster *self, struct error *error)
{
    AUTO_BUFFER struct buffer names = {0};
    uint64_t most = self->venue.settings->max_sessions;
    uint64_t count = 0;
    for (const struct seat *seat = self->seats; seat; seat = seat->next)
        if (has_place(seat))
            buffer_printf(&names, "%s%s", count++ ? ", " : "", seat->name);
    if (count < most)
        return 0;
    return error_set(error,
                     "the limit of %ju sessions (--max-sessions) is reached; use or `reset` one "
                     "of: %s",
                     (uintmax_t)most, buffer_string(&names));
}

static int check_wish(const struct roster *self, const struct tool *tool, struct buffer *name,
                      struct error *error)
{
    bool existing = self->venue.settings->existing != NULL;
    if (existing && !tool->request)
        return error_set(error, "this kernel is the user's own (--existing), so only they can "
                                "restart it; `undo` takes cells back");
    if (existing && !slice_equals(buffer_slice(name), SEAT_DEFAULT_NAME))
        return error_set(error, "there is only the user's own kernel (--existing); omit `session`");
    AUTO_BUFFER struct buffer masked = {0};
    buffer_append_masked(&masked, slice_head(buffer_slice(name), 200));
    return path_check_name(buffer_string(&masked), error) < 0 ? error_wrap(error, "\"session\"")
                                                              : 0;
}

static void forget_ended(struct roster *self)
{
    size_t count = 0;
    for (const struct seat *seat = self->seats; seat; seat = seat->next)
        count += !is_open(seat);
    for (struct seat **link = &self->seats, *seat; (seat = *link);) {
        if (is_open(seat) || (buffer_size(&seat->news.head) && count <= MAX_REMEMBERED)) {
            link = &seat->next;
            continue;
        }
        count--;
        *link = seat->next;
        seat_free(seat);
    }
}

struct seat *roster_admit(struct roster *roster, const struct tool *tool, struct slice arguments,
                          struct error *error)
{
    AUTO_BUFFER struct buffer name = {0};
    jsontext_append_decoded(&name, rpc_member(arguments, "session"));
    if (!buffer_size(&name))
        buffer_printf(&name, SEAT_DEFAULT_NAME);
    if (check_wish(roster, tool, &name, error) < 0 ||
        check_queue(roster, arguments.size, error) < 0)
        return NULL;
    forget_ended(roster);
    struct seat **link = &roster->seats;
    while (*link && strcmp((*link)->name, buffer_string(&name)) != 0)
        link = &(*link)->next;
    if (tool->request && !(*link && has_place(*link)) && check_room(roster, error) < 0)
        return NULL;
    if (*link)
        return *link;
    *link = seat_new(&roster->venue, buffer_string(&name));
    /* A misspelt name would otherwise look like lost variables. */
    if (tool->request && strcmp((*link)->name, SEAT_DEFAULT_NAME) != 0)
        seat_tell(*link, "This is a new session.");
    return *link;
}

struct call *roster_find_call(const struct roster *roster, struct slice id, struct seat **seat)
{
    for (*seat = roster->seats; *seat; *seat = (*seat)->next)
        for (struct call *call = (*seat)->calls; call; call = call->next)
            if (!call->cancelled && slice_equals(id, call->id))
                return call;
    return NULL;
}

bool roster_has_calls(const struct roster *roster)
{
    const struct seat *seat = roster->seats;
    while (seat && !seat->calls)
        seat = seat->next;
    return seat != NULL;
}

bool roster_is_starting(const struct roster *roster)
{
    const struct seat *seat = roster->seats;
    while (seat && !(seat->calls && seat->state == SEAT_STARTING))
        seat = seat->next;
    return seat != NULL;
}

void roster_abandon(struct roster *roster, const char *reason)
{
    for (struct seat *seat = roster->seats; seat; seat = seat->next) {
        for (struct call *call = seat->calls, *next; call; call = next) {
            next = call->next;
            if (!call->cancelled)
                rpc_append_error(port_output(call->port), slice_of(call->id), RPC_UNAVAILABLE,
                                 reason, SLICE(""));
            seat_cancel(seat, call);
        }
    }
}

void roster_free(struct roster *roster)
{
    for (struct seat *seat = roster->seats; seat; seat = seat->next)
        remote_end(seat->remote);
    for (struct seat *seat; (seat = roster->seats); seat_free(seat))
        roster->seats = seat->next;
}
