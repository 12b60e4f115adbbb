#include "kernel/session/interpreter.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#define START_PATIENCE (120 * SECOND)
#define START_OUTPUT_SIZE (1500)

struct interpreter {
    struct loop *loop;
    struct sandbox *sandbox;
    const struct interpreter_events *events;
    void *context;
    enum interpreter_state state;
    uint32_t open_requests[2]; /* 0 where there is none */
    bool finishing;
    struct timer start_timer;
    /* Gathered for the report of its death. */
    struct death death;
    struct buffer detail;
};

static uint32_t *find_request(struct interpreter *self, uint32_t request)
{
    for (size_t i = 0; i < COUNT_OF(self->open_requests); i++)
        if (self->open_requests[i] == request)
            return &self->open_requests[i];
    return NULL;
}

static void set_cause(struct interpreter *self, enum death_cause cause, struct slice detail)
{
    self->death.cause = cause;
    buffer_clear(&self->detail);
    buffer_append(&self->detail, detail);
}

static void reject(struct interpreter *self, const char *what)
{
    log_line("ending the sandbox, which sent %s", what);
    set_cause(self, DEATH_BAD_FRAME, slice_of(what));
    interpreter_kill(self);
}

/* With no cell to show it in, this is kept to explain a start that fails. */
static void keep_start_output(struct interpreter *self, struct slice text)
{
    buffer_append(&self->detail, text);
    if (buffer_size(&self->detail) > START_OUTPUT_SIZE)
        buffer_consume(&self->detail, buffer_size(&self->detail) - START_OUTPUT_SIZE);
}

static void become_ready(struct interpreter *self)
{
    if (buffer_size(&self->detail))
        log_line("while starting, Python wrote:\n%s", buffer_string(&self->detail));
    buffer_clear(&self->detail);
    loop_stop_timer(self->loop, &self->start_timer);
    self->state = INTERPRETER_READY;
    self->death.was_ready = true;
}

static void note_exit(struct interpreter *self, const struct report *report)
{
    self->death.cause = DEATH_EXITED;
    self->death.wait_status = report->wait_status;
    if (self->death.was_ready)
        set_cause(self, DEATH_EXITED, report->text);
    if (self->finishing && report->wait_status == 0)
        sandbox_end(self->sandbox, true);
    interpreter_kill(self);
}

static void accept_report(struct interpreter *self, const struct report *report)
{
    bool text = report->type == FRAME_STDOUT || report->type == FRAME_STDERR;
    if (report->type == FRAME_EXITED) {
        note_exit(self, report);
    } else if (text && !self->death.was_ready) {
        keep_start_output(self, report->text);
    } else if (text || report->type == FRAME_PUBLISH || self->state != INTERPRETER_DYING) {
        if (report->type == FRAME_READY)
            become_ready(self);
        if (report->type == FRAME_DONE)
            *find_request(self, report->request) = 0;
        self->events->report(self->context, report);
    }
}

static void on_frame(void *context, const struct frame *frame)
{
    struct interpreter *self = context;
    if (self->death.cause != DEATH_VANISHED)
        return;
    struct report report;
    struct error error;
    enum report_state state = self->death.was_ready ? REPORT_WHILE_READY : REPORT_WHILE_STARTING;
    int result = report_parse(frame, state, &report, &error);
    if (result == -EBADMSG)
        self->events->unfit_output(self->context, frame->request, error.text);
    else if (result < 0)
        reject(self, error.text);
    else if (report.answers_request && (!report.request || !find_request(self, report.request)))
        reject(self, "an answer to no request");
    else
        accept_report(self, &report);
}

static void on_step_taken(void *context, enum sandbox_step step)
{
    struct interpreter *self = context;
    if (self->state == INTERPRETER_READY)
        self->events->step_taken(self->context, step);
}

static void on_ended(void *context, const struct sandbox_end *end)
{
    struct interpreter *self = context;
    int status = self->death.wait_status;
    bool killed =
        self->death.cause == DEATH_VANISHED ||
        (self->death.cause == DEATH_EXITED && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    if (end->failure)
        set_cause(self, DEATH_SANDBOX_FAILED, slice_of(end->failure));
    else if (end->oversized_frame)
        set_cause(self, DEATH_BAD_FRAME, SLICE("an oversized frame"));
    else if (end->outcome->stopped & LIMIT_BIT(LIMIT_DISK))
        set_cause(self, DEATH_OUT_OF_DISK, SLICE(""));
    else if ((end->outcome->hits & LIMIT_BIT(LIMIT_MEMORY)) && killed)
        set_cause(self, DEATH_OUT_OF_MEMORY, SLICE(""));

    loop_stop_timer(self->loop, &self->start_timer);
    self->state = INTERPRETER_DOWN;
    AUTO_FREE char *detail = slice_copy(buffer_slice(&self->detail));
    struct death death = self->death;
    death.detail = detail;
    self->events->died(self->context, &death);
}

static void on_slow_start(void *context)
{
    struct interpreter *self = context;
    AUTO_FREE char *text =
        alloc_format("Python was not ready after %s", units_time(START_PATIENCE).text);
    set_cause(self, DEATH_SANDBOX_FAILED, slice_of(text));
    interpreter_kill(self);
}

struct interpreter *interpreter_new(struct loop *loop, struct sandbox *sandbox,
                                    const struct interpreter_events *events, void *context)
{
    struct interpreter *self = alloc_zeroed(sizeof *self);
    *self = (struct interpreter){
        .loop = loop,
        .sandbox = sandbox,
        .events = events,
        .context = context,
        .start_timer = {.callback = on_slow_start, .context = self},
    };
    return self;
}

void interpreter_free(struct interpreter *interpreter)
{
    loop_stop_timer(interpreter->loop, &interpreter->start_timer);
    buffer_free(&interpreter->detail);
    free(interpreter);
}

enum interpreter_state interpreter_state(const struct interpreter *interpreter)
{
    return interpreter->state;
}

void interpreter_start(struct interpreter *interpreter)
{
    static const struct sandbox_events events = {on_frame, on_step_taken, NULL, on_ended};
    interpreter->state = INTERPRETER_STARTING;
    interpreter->open_requests[0] = interpreter->open_requests[1] = 0;
    interpreter->death = (struct death){0};
    set_cause(interpreter, DEATH_VANISHED, SLICE(""));
    loop_start_timer(interpreter->loop, &interpreter->start_timer, START_PATIENCE);
    sandbox_start(interpreter->sandbox, &events, interpreter);
}

void interpreter_request(struct interpreter *interpreter, uint32_t request, struct slice order,
                         struct slice arguments)
{
    AUTO_BUFFER struct buffer payload = {0};
    frame_append_part(&payload, order);
    buffer_append(&payload, arguments);
    interpreter->open_requests[interpreter->open_requests[0] ? 1 : 0] = request;
    sandbox_send(interpreter->sandbox, FRAME_REQUEST, request, buffer_slice(&payload));
}

void interpreter_answer(struct interpreter *interpreter, struct slice value)
{
    sandbox_send(interpreter->sandbox, FRAME_ANSWER, 0, value);
}

void interpreter_interrupt(struct interpreter *interpreter)
{
    sandbox_send(interpreter->sandbox, FRAME_INTERRUPT, 0, SLICE(""));
}

void interpreter_take_step(struct interpreter *interpreter, enum sandbox_step step)
{
    sandbox_take_step(interpreter->sandbox, step);
}

void interpreter_finish(struct interpreter *interpreter)
{
    interpreter->finishing = true;
    sandbox_send(interpreter->sandbox, FRAME_FINISH, 0, SLICE(""));
}

void interpreter_kill(struct interpreter *interpreter)
{
    if (interpreter->state == INTERPRETER_DOWN)
        return;
    interpreter->state = INTERPRETER_DYING;
    sandbox_end(interpreter->sandbox, false);
}
