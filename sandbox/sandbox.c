#include "sandbox/sandbox.h"

#include "common/os/frame_socket.h"
#include "common/os/path.h"
#include "sandbox/backends/backends.h"
#include "sandbox/backends/runtime_ns.h"
#include "sandbox/launcher/launcher.h"
#include "sandbox/limits/host_memory.h"
#include "sandbox/policy/environment.h"
#include "sandbox/pool/client.h"

#include <sys/stat.h>

/* The way of a warm one into service; see pool/warm.h. If it ends on the way, a cold one starts. */
enum adoption {
    ADOPTION_NONE,
    ADOPTION_OWED,
    ADOPTION_REFRESHING,
    ADOPTION_ASKING,
};

struct sandbox {
    struct loop *loop;
    struct spec spec;
    struct warm held; /* its handle's sockets move into the links */
    bool warned;
    struct buffer ports; /* as last told */
    struct status_report status, last;
    enum adoption adoption;
    unsigned signs;               /* empty FRAME_READYs of a warm one */
    struct buffer launch_request; /* empty if it has turned out unfit */
    struct buffer unsent;
    char *paused_at; /* these two as in struct spec_extras */
    const bool *is_paused;
    /* Of the current run. It is over when both the stream and the processes have ended. */
    const struct sandbox_events *events;
    void *context;
    bool processes_ended, end_wanted, has_spoken;
    bool leaves_tidying; /* to the launcher of a pool, so that a short run need not wait for it */
    struct frame_socket stream, control;
    struct sandbox_end end;
    struct error failure;
    struct timer over;
};

static void let_go(struct sandbox *self, bool wait)
{
    frame_socket_close(&self->control);
    launcher_handle_cut(&self->held.handle, wait);
}

static void send_unsent(struct sandbox *self)
{
    struct frame frame;
    self->adoption = ADOPTION_NONE;
    for (struct slice rest = buffer_slice(&self->unsent); frame_take(&rest, &frame) > 0;)
        frame_socket_send(&self->stream, frame.type, frame.request, frame.payload);
    buffer_free(&self->unsent);
}

static void blame_runtime(struct sandbox *self)
{
    AUTO_BUFFER words = {0};
    runtime_ns_append_last_words(self->spec.session_dir, &words);
    error_set(&self->failure, "the back end %s has ended%s%s", BACKENDS[self->spec.backend]->name,
              self->status.hits & LIMIT_BIT(LIMIT_MEMORY) ? " at the limit of --memory" : "",
              buffer_string(&words));
    self->end.failure = self->failure.text;
}

static void on_over(void *context)
{
    struct sandbox *self = context;
    if ((self->spec.traits & BACKEND_IS_NESTED) && !self->has_spoken && !self->end_wanted &&
        !self->end.failure)
        blame_runtime(self);
    struct sandbox_end end = self->end;
    bool starts_anew = self->adoption != ADOPTION_NONE && !self->end_wanted;
    let_go(self, !self->leaves_tidying);
    if (starts_anew) {
        status_report_free(&self->status);
        sandbox_start(self, self->events, self->context);
        send_unsent(self);
    } else {
        self->adoption = ADOPTION_NONE;
        self->events->ended(self->context, &end);
    }
}

/* By a timer, so that the owner may start again or free the sandbox from its callback. */
static void check_over(struct sandbox *self)
{
    if (self->processes_ended && !frame_socket_is_open(&self->stream))
        loop_start_timer(self->loop, &self->over, 0);
}

static void put_into_service(struct sandbox *self)
{
    self->leaves_tidying =
        !self->end_wanted && self->spec.once && self->spec.files != FILES_GUARDED;
    /* So that a Python which starts after a crash has the same. */
    environment_add_preload(&self->spec, &self->held.preload);
    send_unsent(self);
}

static void on_frame(void *context, const struct frame *frame)
{
    struct sandbox *self = context;
    bool is_text = frame->type == FRAME_STDOUT || frame->type == FRAME_STDERR;
    if (!self->has_spoken && self->adoption == ADOPTION_NONE &&
        (self->spec.traits & BACKEND_STARTS_SLOWLY))
        frame_socket_send(&self->control, LAUNCHER_BEGUN, 0, SLICE(""));
    self->has_spoken = true;
    if (frame->type == FRAME_BOOTED)
        return;
    if (frame->type == FRAME_HITS && (self->spec.traits & BACKEND_TELLS_HITS))
        frame_socket_send(&self->control, LAUNCHER_HITS, frame->request, SLICE(""));
    else if (is_text ||
             (self->adoption == ADOPTION_NONE && !(self->spec.once && frame->type == FRAME_READY)))
        self->events->frame(self->context, frame);
    else if (frame->type == FRAME_READY && self->adoption != ADOPTION_NONE && ++self->signs == 2)
        put_into_service(self);
}

static void send_with_options(struct sandbox *self, enum launcher_frame type, uint32_t request,
                              const struct step_options *options)
{
    AUTO_BUFFER payload = {0};
    if (options)
        fields_encode(STEP_FIELDS, options, &payload);
    frame_socket_send(&self->control, type, request, buffer_slice(&payload));
}

static void send_end(struct sandbox *self, bool in_order, const struct step_options *options)
{
    send_with_options(
        self, LAUNCHER_END,
        (in_order ? LAUNCHER_PUBLISH : 0U) | (self->leaves_tidying ? LAUNCHER_TIDY : 0U), options);
}

static void on_stream_end(void *context, int code)
{
    struct sandbox *self = context;
    self->end.oversized_frame = code == -EMSGSIZE;
    send_end(self, false, NULL);
    check_over(self);
}

static void warn(struct sandbox *self, struct slice text)
{
    if (!self->warned && self->events->warning)
        self->events->warning(self->context, text);
    else if (!self->warned)
        log_line("%.*s", SLICE_ARGS(text));
    self->warned = true;
}

static void tell_of_ports(struct sandbox *self, struct slice text)
{
    if (slice_is_same(text, buffer_slice(&self->ports)))
        return;
    buffer_set(&self->ports, text);
    if (self->events->ports)
        self->events->ports(self->context, text);
    else
        log_line("%.*s", SLICE_ARGS(text));
}

static void on_processes_ended(void *context, int code)
{
    struct sandbox *self = context;
    (void)code;
    self->processes_ended = true;
    check_over(self);
}

static void on_step_taken(struct sandbox *self, enum sandbox_step step)
{
    if (self->adoption == ADOPTION_REFRESHING) {
        self->adoption = ADOPTION_ASKING;
        frame_socket_send(&self->stream, FRAME_REQUEST, 0, buffer_slice(&self->launch_request));
    } else {
        self->events->step_taken(self->context, step);
    }
}

static void on_report(void *context, const struct frame *frame)
{
    struct sandbox *self = context;
    status_report_free(&self->last);
    if (frame->type == LAUNCHER_WARNING) {
        warn(self, frame->payload);
    } else if (frame->type == LAUNCHER_PORTS) {
        tell_of_ports(self, frame->payload);
    } else if (frame->type == LAUNCHER_FAILURE) {
        error_set(&self->failure, "%.*s", SLICE_ARGS(frame->payload));
        self->end.failure = self->failure.text;
    } else if (status_report_decode(&self->last, frame->payload)) {
        status_report_merge(&self->status, &self->last);
    }
    if (frame->type == LAUNCHER_STEP_TAKEN)
        on_step_taken(self, (enum sandbox_step)frame->request);
    else if (frame->type == LAUNCHER_OVER)
        on_processes_ended(self, 0);
}

static int take_warm(struct sandbox *self, const struct policy *policy, const struct python *python,
                     const struct spec_extras *extras, struct error *error)
{
    CLEANUP(spec_free) struct spec model = {0};
    if (warm_build_spec(&model, policy, python, extras, extras->seed, error) < 0 ||
        session_dir_adopt(&self->held.session_dir, &self->spec, &extras->owner, error) < 0)
        return -EIO;
    if (!extras->saved || pool_client_move_saved(&self->held, extras->saved, error) == 0)
        warm_append_launch_request(&model, &self->spec, &self->launch_request);
    for (size_t i = 0; i < policy->preload.count; i++)
        strlist_add_once(&self->held.preload, policy->preload.items[i]);
    self->adoption = ADOPTION_OWED;
    return 0;
}

struct sandbox *sandbox_new(struct loop *loop, const struct policy *policy,
                            const struct python *python, const struct spec_extras *extras,
                            struct error *error)
{
    struct sandbox *self = alloc_zeroed(sizeof *self);
    *self = (struct sandbox){
        .loop = loop,
        .held = WARM_NONE,
        .paused_at = extras->paused_at ? alloc_string(extras->paused_at) : NULL,
        .is_paused = extras->is_paused,
        .stream = {.on_frame = on_frame, .on_end = on_stream_end, .context = self},
        .control = {.on_frame = on_report, .on_end = on_processes_ended, .context = self},
        .over = {.callback = on_over, .context = self},
    };
    struct spec_extras seeded = *extras;
    bool is_warm = extras->may_be_pooled && !policy->ports.count &&
                   !(policy->ipython_dir && *policy->ipython_dir) &&
                   pool_client_take(&self->held, policy, python, extras);
    if (!is_warm)
        self->held.seed = extras->has_seed ? extras->seed : environment_draw_seed();
    seeded.has_seed = true;
    seeded.seed = self->held.seed;
    if (spec_build(&self->spec, policy, python, &seeded, error) < 0 ||
        (is_warm ? take_warm(self, policy, python, &seeded, error)
                 : session_dir_open(&self->held.session_dir, &self->spec, &extras->owner,
                                    self->paused_at, error)) < 0) {
        sandbox_free(self);
        return NULL;
    }
    return self;
}

void sandbox_free(struct sandbox *self)
{
    if (!self)
        return;
    loop_stop_timer(self->loop, &self->over);
    /* First, since a launcher that loses its kernel removes the folder. */
    if (self->paused_at && *self->is_paused)
        session_dir_keep(&self->held.session_dir, self->paused_at);
    free(self->paused_at);
    frame_socket_free(&self->stream);
    let_go(self, !self->leaves_tidying);
    frame_socket_free(&self->control);
    if (self->leaves_tidying || !self->spec.folder_state)
        session_dir_release(&self->held.session_dir);
    else
        session_dir_close(&self->held.session_dir, &self->spec);
    strlist_free(&self->held.preload);
    buffer_free(&self->launch_request);
    buffer_free(&self->unsent);
    buffer_free(&self->ports);
    status_report_free(&self->status);
    status_report_free(&self->last);
    spec_free(&self->spec);
    free(self);
}

void sandbox_leave_tidying(struct sandbox *self)
{
    self->leaves_tidying = true;
}

uint32_t sandbox_seed(const struct sandbox *self)
{
    return self->held.seed;
}

int sandbox_add_code(struct sandbox *self, const char *name, struct slice code, struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/" SESSION_DIR_CODE "/%s", self->spec.session_dir, name);
    if (path_write(path, 0644, code, error) < 0)
        return -EIO;
    return chmod(path, 0644) < 0 ? error_errno(error, "cannot open %s to the sandbox", path) : 0;
}

static void adopt(struct sandbox *self)
{
    AUTO_BUFFER encoded = {0};
    spec_encode(&self->spec, &encoded);
    self->adoption = ADOPTION_REFRESHING;
    if (buffer_size(&self->launch_request))
        frame_socket_send(&self->control, LAUNCHER_ADOPT, 0, buffer_slice(&encoded));
    else
        send_end(self, false, NULL);
}

void sandbox_start(struct sandbox *self, const struct sandbox_events *events, void *context)
{
    struct launcher_handle *handle = &self->held.handle;
    bool is_warm = self->adoption == ADOPTION_OWED;
    self->events = events;
    self->context = context;
    self->processes_ended = self->end_wanted = self->has_spoken = false;
    self->end = (struct sandbox_end){.status = &self->status};
    if (!is_warm && launcher_handle_start(&self->spec, handle, &self->failure) < 0) {
        self->end.failure = self->failure.text;
        on_processes_ended(self, 0);
        return;
    }
    frame_socket_open(&self->control, self->loop, take_fd(&handle->control));
    frame_socket_open(&self->stream, self->loop, take_fd(&handle->stream));
    self->spec.restarted = true;
    if (is_warm)
        adopt(self);
}

void sandbox_send(struct sandbox *self, enum frame_type type, uint32_t request,
                  struct slice payload)
{
    if (self->adoption == ADOPTION_NONE)
        frame_socket_send(&self->stream, type, request, payload);
    else
        frame_append(&self->unsent, type, request, payload);
}

static void sandbox_exempt(struct sandbox *self, struct slice pids)
{
    frame_socket_send(&self->control, LAUNCHER_FORKS, 0, pids);
}

static void sandbox_pause(struct sandbox *self, bool paused)
{
    frame_socket_pause(&self->stream, paused);
}

static void sandbox_take_step(struct sandbox *self, enum sandbox_step step,
                              const struct step_options *options)
{
    send_with_options(self, LAUNCHER_STEP, step, options);
}

static const struct review_answer *sandbox_answer(const struct sandbox *self)
{
    return &self->last.answer;
}

static const struct status_report *sandbox_status(const struct sandbox *self)
{
    return &self->status;
}

struct status_report sandbox_take_status(struct sandbox *self)
{
    struct status_report status = self->status;
    self->status = (struct status_report){0};
    return status;
}

void sandbox_end(struct sandbox *self, bool in_order, const struct step_options *options)
{
    self->end_wanted = true;
    send_end(self, in_order, options);
}

const struct sandbox_ops SANDBOX_OPS = {sandbox_start,  sandbox_send,        sandbox_exempt,
                                        sandbox_pause,  sandbox_take_step,   sandbox_answer,
                                        sandbox_status, sandbox_take_status, sandbox_end,
                                        sandbox_free,   host_memory_measure};
