#include "kernel/mcp/mcp_session.h"

#include <stdlib.h>
#include <string.h>

#define TICK (500 * MSEC)
/* So long does a context wait for the cell before it, and then tells of it as running. */
#define OVERTAKE_AFTER (1 * SECOND)
/* A kernel ends within 2 s, unless it is stuck. */
#define END_PATIENCE (5 * SECOND)

void seat_tell(struct seat *seat, const char *text)
{
    AUTO_FREE char *line = alloc_format("[redoubt] %s", text);
    excerpt_add_lines(&seat->news, slice_of(line));
}

void seat_advance_soon(struct seat *seat)
{
    loop_start_timer(seat->venue->loop, &seat->advance, 0);
}

/* Calls */

static void conclude(struct seat *self, struct call *call, struct verdict *verdict)
{
    AUTO_BUFFER struct buffer news = {0};
    if (!call->cancelled) {
        excerpt_move(&self->news, &news);
        call_reply(call, verdict, buffer_slice(&news));
    } else if (!call->tool->read_only) {
        buffer_printf(&news, "An earlier call of %s was cancelled.%s", call->tool->name,
                      buffer_string(&verdict->state));
        seat_tell(self, buffer_string(&news));
    }
    struct call **link = &self->calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    call_free(call);
    seat_advance_soon(self);
}

/* Ends the first call without a kernel's answer. */
static void dismiss(struct seat *self, bool failed, const char *state)
{
    AUTO_VERDICT struct verdict verdict = {.failed = failed};
    if (failed)
        transcript_move(&self->transcript, &verdict.text, &verdict.gallery);
    buffer_printf(&verdict.state, " %s", state);
    conclude(self, self->calls, &verdict);
}

void seat_submit(struct seat *seat, struct call *call)
{
    struct call **link = &seat->calls;
    while (*link)
        link = &(*link)->next;
    *link = call;
    seat_advance_soon(seat);
}

void seat_cancel(struct seat *seat, struct call *call)
{
    call->cancelled = true;
    if (call->stage == CALL_QUEUED) {
        AUTO_VERDICT struct verdict verdict = {0};
        buffer_printf(&verdict.state, " It did not run.");
        conclude(seat, call, &verdict);
    } else if (seat->state == SEAT_READY) {
        call_press(call, remote_client(seat->remote));
    }
}

/* The kernel */

static void vacate(struct seat *self)
{
    remote_free(self->remote);
    self->remote = NULL;
    self->state = SEAT_EMPTY;
    loop_stop_timer(self->venue->loop, &self->expiry);
    seat_advance_soon(self);
}

static void begin_ending(struct seat *self)
{
    self->state = SEAT_ENDING;
    transcript_free(&self->transcript);
    remote_end(self->remote);
    loop_start_timer(self->venue->loop, &self->expiry, END_PATIENCE);
}

static void fail_start(struct seat *self)
{
    AUTO_FREE char *text =
        alloc_format("Nothing ran, since the kernel cannot be %s: %s",
                     self->venue->settings->existing ? "joined" : "started", self->failure.text);
    vacate(self);
    if (self->calls)
        dismiss(self, true, text);
}

static void on_ready(void *context, struct slice info)
{
    struct seat *self = context;
    (void)info;
    self->state = SEAT_READY;
    seat_advance_soon(self);
}

/* Output that comes late, from a thread of an earlier cell, goes into the next result. */
static void on_message(void *context, const struct client_message *message)
{
    struct seat *self = context;
    if (!message->request || self->state != SEAT_READY)
        return;
    if (message->channel == CHANNEL_IOPUB)
        transcript_add(&self->transcript, message->type, message->content);
    struct call *call = self->calls;
    while (call && call->request != message->request)
        call = call->next;
    if (call && call_take(call, message)) {
        AUTO_VERDICT struct verdict verdict = {0};
        call_judge(call, &self->transcript, &verdict);
        conclude(self, call, &verdict);
    } else if (call) {
        call_press(call, remote_client(self->remote));
    }
}

static void survive_loss(struct seat *self)
{
    const char *text = "The kernel has ended, so the variables are gone. The session starts anew.";
    bool told = false;
    if (self->venue->settings->existing)
        text = "The notebook's kernel has ended or been restarted, so its variables may be gone. "
               "Calls go to the one that takes its place.";
    if (remote_revive(self->remote)) {
        self->state = SEAT_REVIVING;
        text = "The kernel was killed from outside, and is started again. The variables of "
               "finished cells come back when a cell needs them. Temporary files are gone.";
    } else {
        vacate(self);
    }
    for (; self->calls && self->calls->stage != CALL_QUEUED; told = true)
        dismiss(self, true, text);
    if (!told)
        seat_tell(self, text);
    seat_advance_soon(self);
}

static void on_lost(void *context, const char *cause)
{
    struct seat *self = context;
    error_set(&self->failure, "%s", cause);
    if (self->state == SEAT_REVIVING)
        seat_tell(self, "The kernel could not be started again, so the variables are gone.");
    if (self->state == SEAT_READY)
        survive_loss(self);
    else if (self->state == SEAT_STARTING)
        fail_start(self);
    else
        vacate(self);
}

void seat_open(struct seat *seat)
{
    static const struct client_events events = {on_ready, on_message, on_lost};
    const struct mcp_settings *settings = seat->venue->settings;
    struct loop *loop = seat->venue->loop;
    AUTO_STRLIST struct strlist flags = {0};
    strlist_extend(&flags, settings->flags);
    strlist_add(&flags, "apart");
    /* Only one kernel at a time can have a name. */
    if (settings->policy->session && strcmp(seat->name, SEAT_DEFAULT_NAME) != 0)
        strlist_adopt(&flags, alloc_format("session=%s.%s", settings->policy->session, seat->name));
    seat->state = SEAT_STARTING;
    seat->remote =
        settings->existing
            ? remote_attach(loop, settings->existing, &events, seat, &seat->failure)
            : remote_launch(loop, settings->policy, &flags, &events, seat, &seat->failure);
    if (!seat->remote)
        fail_start(seat);
}

/* The clocks */

static void take_up(struct seat *self, struct call *call)
{
    bool is_reset = !call->tool->request;
    if (is_reset && self->state == SEAT_EMPTY) {
        dismiss(self, false, "The session has ended, and its variables are gone.");
    } else if (self->state == SEAT_EMPTY) {
        seat_open(self);
    } else if (self->state == SEAT_READY && is_reset) {
        call->stage = CALL_RUNNING;
        begin_ending(self);
    } else if (self->state == SEAT_READY && call->stage == CALL_QUEUED) {
        call_send(call, remote_client(self->remote));
    }
}

static void advance(void *context)
{
    struct seat *self = context;
    const struct venue *venue = self->venue;
    if (self->calls && !port_is_congested(venue->port))
        take_up(self, self->calls);
    if (self->calls && !self->tick.running)
        loop_start_timer(venue->loop, &self->tick, TICK);
    if (self->state == SEAT_READY && !self->calls && venue->settings->idle)
        loop_start_timer(venue->loop, &self->expiry, venue->settings->idle);
    else if (self->state != SEAT_ENDING)
        loop_stop_timer(venue->loop, &self->expiry);
    venue->on_change(venue->context);
}

static void tick(void *context)
{
    struct seat *self = context;
    struct call *first = self->calls;
    if (!first)
        return;
    loop_start_timer(self->venue->loop, &self->tick, TICK);
    for (const struct call *call = first; call; call = call->next)
        call_report_progress(call, buffer_slice(&self->transcript.latest));
    if (self->state != SEAT_READY || first->stage == CALL_QUEUED)
        return;
    call_press(first, remote_client(self->remote));
    struct call *second = first->next;
    if (second && second->tool->overtakes && second->stage == CALL_QUEUED && !first->cancelled &&
        units_now() - first->sent >= OVERTAKE_AFTER)
        call_send(second, remote_client(self->remote));
}

static void expire(void *context)
{
    struct seat *self = context;
    if (self->state == SEAT_ENDING) {
        vacate(self);
    } else if (self->state == SEAT_READY && !self->calls) {
        AUTO_FREE char *text =
            alloc_format("This session expired after %s without a call (--idle), "
                         "so its variables are gone. It starts anew.",
                         units_time(self->venue->settings->idle).text);
        seat_tell(self, text);
        begin_ending(self);
    }
}

struct seat *seat_new(const struct venue *venue, const char *name)
{
    struct seat *self = alloc_zeroed(sizeof *self);
    *self = (struct seat){.venue = venue,
                          .name = alloc_string(name),
                          .advance = {.callback = advance, .context = self},
                          .tick = {.callback = tick, .context = self},
                          .expiry = {.callback = expire, .context = self}};
    return self;
}

void seat_free(struct seat *seat)
{
    remote_free(seat->remote);
    for (struct call *call; (call = seat->calls); call_free(call))
        seat->calls = call->next;
    loop_stop_timer(seat->venue->loop, &seat->advance);
    loop_stop_timer(seat->venue->loop, &seat->tick);
    loop_stop_timer(seat->venue->loop, &seat->expiry);
    transcript_free(&seat->transcript);
    excerpt_free(&seat->news);
    free(seat->name);
    free(seat);
}
