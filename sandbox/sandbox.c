#include "sandbox/sandbox.h"

#include "common/link.h"
#include "common/path.h"
#include "sandbox/backend.h"
#include "sandbox/store.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>

struct sandbox {
    struct loop *loop;
    const struct backend *backend;
    struct spec spec;
    struct store store;
    bool warned;
    struct outcome outcome;
    /* Of the current run. It is over when both the stream and the processes have ended. */
    const struct sandbox_events *events;
    void *context;
    void *instance;
    bool processes_ended;
    struct link stream;
    struct sandbox_end end;
    struct error failure;
    struct timer over;
};

static void on_over(void *context)
{
    struct sandbox *self = context;
    if (self->instance)
        self->backend->free(self->instance);
    self->instance = NULL;
    struct sandbox_end end = self->end;
    self->events->ended(self->context, &end);
}

/* By a timer, so that the owner may start again or free the sandbox from its callback. */
static void check_over(struct sandbox *self)
{
    if (self->processes_ended && !link_is_open(&self->stream))
        loop_start_timer(self->loop, &self->over, 0);
}

static void on_frame(void *context, const struct frame *frame)
{
    struct sandbox *self = context;
    self->events->frame(self->context, frame);
}

static void on_stream_end(void *context, int code)
{
    struct sandbox *self = context;
    self->end.oversized_frame = code == -EMSGSIZE;
    sandbox_end(self, false);
    check_over(self);
}

static void on_warning(void *context, struct slice text)
{
    struct sandbox *self = context;
    if (!self->warned && self->events->warning)
        self->events->warning(self->context, text);
    else if (!self->warned)
        log_line("%.*s", SLICE_ARGS(text));
    self->warned = true;
}

static void on_failure(void *context, struct slice text)
{
    struct sandbox *self = context;
    error_set(&self->failure, "%.*s", SLICE_ARGS(text));
    self->end.failure = self->failure.text;
}

static void on_outcome(void *context, const struct outcome *outcome)
{
    struct sandbox *self = context;
    outcome_merge(&self->outcome, outcome);
}

static void on_step_taken(void *context, enum sandbox_step step)
{
    struct sandbox *self = context;
    self->events->step_taken(self->context, step);
}

static void on_processes_ended(void *context)
{
    struct sandbox *self = context;
    self->processes_ended = true;
    check_over(self);
}

static const struct backend_events BACKEND_EVENTS = {
    on_warning, on_failure, on_outcome, on_step_taken, on_processes_ended,
};

struct sandbox *sandbox_new(struct loop *loop, const struct policy *policy,
                            const struct python *python, const struct spec_extras *extras,
                            struct error *error)
{
    struct sandbox *self = alloc_zeroed(sizeof *self);
    *self = (struct sandbox){
        .loop = loop,
        .backend = &BACKEND_NATIVE,
        .store = {.lock = -1, .layer.lock = -1},
        .stream = {.on_frame = on_frame, .on_end = on_stream_end, .context = self},
        .over = {.callback = on_over, .context = self},
    };
    if (spec_build(&self->spec, policy, python, extras, error) < 0 ||
        store_open(&self->store, &self->spec, &extras->owner, error) < 0) {
        sandbox_free(self);
        return NULL;
    }
    return self;
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    loop_stop_timer(sandbox->loop, &sandbox->over);
    link_free(&sandbox->stream);
    if (sandbox->instance)
        sandbox->backend->free(sandbox->instance);
    store_close(&sandbox->store, &sandbox->spec);
    outcome_free(&sandbox->outcome);
    spec_free(&sandbox->spec);
    free(sandbox);
}

int sandbox_add_code(struct sandbox *sandbox, const char *name, struct slice code,
                     struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/" STORE_CODE "/%s", sandbox->spec.store, name);
    if (path_write(path, 0644, code, error) < 0)
        return -EIO;
    return chmod(path, 0644) < 0 ? error_errno(error, "cannot open %s to the sandbox", path) : 0;
}

static int start_instance(struct sandbox *self)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(&self->failure, "cannot create a socket pair");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    self->instance = self->backend->start(self->loop, &self->spec, theirs, &BACKEND_EVENTS, self,
                                          &self->failure);
    if (!self->instance)
        return -EIO;
    self->spec.restarted = true;
    link_open(&self->stream, self->loop, take_fd(&ours));
    return 0;
}

void sandbox_start(struct sandbox *sandbox, const struct sandbox_events *events, void *context)
{
    sandbox->events = events;
    sandbox->context = context;
    sandbox->processes_ended = false;
    sandbox->end = (struct sandbox_end){.outcome = &sandbox->outcome};
    if (start_instance(sandbox) < 0) {
        sandbox->end.failure = sandbox->failure.text;
        on_processes_ended(sandbox);
    }
}

void sandbox_send(struct sandbox *sandbox, enum frame_type type, uint32_t request,
                  struct slice payload)
{
    link_send(&sandbox->stream, type, request, payload);
}

void sandbox_pause(struct sandbox *sandbox, bool paused)
{
    link_pause(&sandbox->stream, paused);
}

void sandbox_take_step(struct sandbox *sandbox, enum sandbox_step step)
{
    if (sandbox->instance)
        sandbox->backend->take_step(sandbox->instance, step);
}

const struct outcome *sandbox_outcome(const struct sandbox *sandbox)
{
    return &sandbox->outcome;
}

struct outcome sandbox_take_outcome(struct sandbox *sandbox)
{
    struct outcome outcome = sandbox->outcome;
    sandbox->outcome = (struct outcome){0};
    return outcome;
}

void sandbox_end(struct sandbox *sandbox, bool in_order)
{
    if (sandbox->instance)
        sandbox->backend->end(sandbox->instance, in_order);
}
