#include "sandbox/launcher/launcher.h"

#include "common/os/frame_socket.h"
#include "common/os/tree.h"
#include "sandbox/launcher/container.h"
#include "sandbox/limits/delegation.h"
#include "sandbox/policy/backend.h"

#include <fcntl.h>

#define START_ALLOWANCE (120 * SECOND)
#define LOOK_AGAIN (20 * MSEC)
/* The code could claim these falsely, but could as well hit them. */
#define GUESTS_LIMITS (LIMIT_BIT(LIMIT_MEMORY) | LIMIT_BIT(LIMIT_PIDS))

struct launcher {
    struct loop *loop;
    struct frame_socket control;
    struct spec spec;
    struct container *container;
    struct status_report status; /* not yet sent */
    struct timer deadline;
    bool ending;
    uint32_t end_flags;          /* for the end */
    struct step_options options; /* of the last step, or of the end */
};

static void send_status(struct launcher *self, enum launcher_frame type, uint32_t request)
{
    AUTO_BUFFER payload = {0};
    status_report_encode(&self->status, &payload);
    status_report_free(&self->status);
    frame_socket_send(&self->control, type, request, buffer_slice(&payload));
}

/* A one-shot run's clock is kept here, since its owner may be suspended or wait for a reader. */
static void on_deadline(void *context)
{
    struct launcher *self = context;
    /* It has ended, or under a very short limit not yet begun. */
    if (!container_runs_command(self->container)) {
        loop_start_timer(self->loop, &self->deadline, LOOK_AGAIN);
        return;
    }
    container_stop(self->container);
    self->status.hits |= LIMIT_BIT(LIMIT_TIMEOUT);
    self->status.stopped |= LIMIT_BIT(LIMIT_TIMEOUT);
}

static void start_clock(struct launcher *self, usec_t allowance)
{
    if (self->spec.once && self->spec.limits[LIMIT_TIMEOUT])
        loop_start_timer(self->loop, &self->deadline, allowance + self->spec.limits[LIMIT_TIMEOUT]);
}

static int start(struct launcher *self, struct slice encoded, struct error *error)
{
    AUTO_CLOSE int stream = LAUNCHER_STREAM_FD;
    if (!spec_decode(&self->spec, encoded))
        return error_set(error, "the launcher cannot read its request");
    AUTO_BUFFER warning = {0};
    self->container = container_new(self->loop, &self->spec, &self->status);
    int result = container_start(self->container, stream, &warning, error);
    if (buffer_size(&warning))
        frame_socket_send(&self->control, LAUNCHER_WARNING, 0, buffer_slice(&warning));
    AUTO_BUFFER ports = {0};
    container_describe_ports(self->container, &ports);
    if (buffer_size(&ports))
        frame_socket_send(&self->control, LAUNCHER_PORTS, 0, buffer_slice(&ports));
    start_clock(self, (self->spec.traits & BACKEND_STARTS_SLOWLY) ? START_ALLOWANCE : 0);
    return result;
}

static int take_step(struct launcher *self, enum sandbox_step step, struct error *error)
{
    int result = container_take_step(self->container, step, &self->options, error);
    if (result == 0)
        send_status(self, LAUNCHER_STEP_TAKEN, step);
    return result;
}

static int adopt(struct launcher *self, struct slice encoded, struct error *error)
{
    CLEANUP(spec_free) struct spec adopted = {0};
    if (!spec_decode(&adopted, encoded))
        return error_set(error, "the launcher cannot read its request");
    if (container_adopt(self->container, &adopted, error) < 0)
        return -EIO;
    start_clock(self, 0);
    return take_step(self, STEP_REFRESH, error);
}

static void on_request(void *context, const struct frame *frame)
{
    struct launcher *self = context;
    struct error error;
    int result = 0;
    if (self->ending)
        return;
    fields_free(STEP_FIELDS, &self->options);
    self->options = (struct step_options){0};
    if (frame->type == LAUNCHER_STEP || frame->type == LAUNCHER_END)
        fields_decode(STEP_FIELDS, &self->options, frame->payload);
    if (frame->type == LAUNCHER_START)
        result = start(self, frame->payload, &error);
    else if (frame->type == LAUNCHER_ADOPT)
        result = adopt(self, frame->payload, &error);
    else if (frame->type == LAUNCHER_BEGUN)
        start_clock(self, 0);
    else if (frame->type == LAUNCHER_FORKS)
        container_exempt(self->container, frame->payload);
    else if (frame->type == LAUNCHER_HITS)
        self->status.hits |= frame->request & GUESTS_LIMITS;
    else if (frame->type == LAUNCHER_STEP)
        result = take_step(self, (enum sandbox_step)frame->request, &error);
    else
        self->end_flags = frame->request;
    if (result < 0)
        frame_socket_send(&self->control, LAUNCHER_FAILURE, 0, slice_of(error.text));
    self->ending = result < 0 || frame->type == LAUNCHER_END;
    if (self->ending)
        loop_quit(self->loop);
}

static void on_kernel_gone(void *context, int code)
{
    struct launcher *self = context;
    (void)code;
    loop_quit(self->loop);
}

static void clean_up(struct launcher *self)
{
    if (self->container)
        container_end(self->container, self->end_flags & LAUNCHER_PUBLISH, &self->options);
    send_status(self, LAUNCHER_OVER, 0);
    frame_socket_drain(&self->control);
    if (self->container)
        container_free(self->container);
    if ((!frame_socket_is_open(&self->control) || (self->end_flags & LAUNCHER_TIDY)) &&
        self->spec.session_dir)
        tree_remove(AT_FDCWD, self->spec.session_dir);
    spec_free(&self->spec);
    fields_free(STEP_FIELDS, &self->options);
    frame_socket_free(&self->control);
    loop_free(self->loop);
}

int launcher_main(char **argv)
{
    /* Some adopted signal each descendant of the kernel. The kernel says when this one ends. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    delegation_seek_scope(argv[2] ? (char *[]){argv[2], LAUNCHER_COMMAND, NULL} : NULL);

    struct error error;
    struct launcher self = {
        .loop = loop_new(&error),
        .control = {.on_frame = on_request, .on_end = on_kernel_gone, .context = &self},
        .deadline = {.callback = on_deadline, .context = &self},
    };
    if (!self.loop) {
        log_line("%s", error.text);
        return EXIT_FAILURE;
    }
    frame_socket_open(&self.control, self.loop, LAUNCHER_CONTROL_FD);
    loop_run(self.loop);
    clean_up(&self);
    return EXIT_SUCCESS;
}
