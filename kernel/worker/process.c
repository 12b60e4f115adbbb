#include "kernel/worker/process.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define START_PATIENCE (120 * SECOND)
/* For init to report a stop, for the launcher to hold the files, and for an heir to answer. */
#define SUCCESSION_PATIENCE (10 * SECOND)
#define SCRIBE_PATIENCE (30 * SECOND)
#define START_OUTPUT_SIZE (1500)

struct interpreter {
    struct loop *loop;
    struct sandbox *sandbox;
    const struct interpreter_events *events;
    void *context;
    enum interpreter_state state;
    uint32_t open_requests[4]; /* 0 where there is none */
    bool finishing;
    bool killed; /* the sandbox has been told to end */
    struct timer patience;
    struct indexes copies;
    uint32_t heir; /* the checkpoint that has been chosen, until it has answered */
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
    buffer_set(&self->detail, detail);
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
    loop_stop_timer(self->loop, &self->patience);
    self->heir = 0;
    self->state = INTERPRETER_READY;
    self->death.was_ready = true;
}

static void note_exit(struct interpreter *self, const struct report *report)
{
    self->death.cause = DEATH_EXITED;
    self->death.wait_status = report->wait_status;
    if (self->death.was_ready)
        set_cause(self, DEATH_EXITED, report->text);
    if (self->killed || !self->copies.count || !self->events->choose_heir) {
        interpreter_kill(self);
        return;
    }
    self->heir = self->events->choose_heir(self->context);
    self->state = INTERPRETER_DYING;
    loop_start_timer(self->loop, &self->patience,
                     self->heir ? SUCCESSION_PATIENCE : SCRIBE_PATIENCE);
    if (self->heir)
        sandbox_take_step(self->sandbox, STEP_HOLD, NULL);
}

static void note_copies(struct interpreter *self, struct slice words)
{
    self->copies.count = 0;
    for (uint32_t pid; slice_take_u32(&words, &pid);)
        indexes_add(&self->copies, pid);
    if (self->heir ? !indexes_contain(&self->copies, self->heir)
                   : self->death.cause == DEATH_EXITED && !self->copies.count)
        interpreter_kill(self);
}

static void accept_report(struct interpreter *self, const struct report *report)
{
    bool text = report->type == FRAME_STDOUT || report->type == FRAME_STDERR;
    if (report->type == FRAME_COPIES) {
        note_copies(self, report->text);
        self->events->report(self->context, report);
    } else if (report->type == FRAME_EXITED) {
        note_exit(self, report);
    } else if (text && !self->death.was_ready) {
        keep_start_output(self, report->text);
    } else if (text || report->type == FRAME_PUBLISH || report->type == FRAME_FINGERPRINTS ||
               self->state != INTERPRETER_DYING) {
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
    /* Forks outlive the interpreter. */
    if (self->death.cause != DEATH_VANISHED && frame->type != FRAME_COPIES &&
        frame->type != FRAME_FINGERPRINTS)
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

static void begin_life(struct interpreter *self, usec_t patience)
{
    self->state = INTERPRETER_STARTING;
    memset(self->open_requests, 0, sizeof self->open_requests);
    self->death = (struct death){0};
    set_cause(self, DEATH_VANISHED, SLICE(""));
    loop_start_timer(self->loop, &self->patience, patience);
}

static void blame_memory(struct interpreter *self, const struct outcome *outcome)
{
    int status = self->death.wait_status;
    bool killed =
        self->death.cause == DEATH_VANISHED ||
        (self->death.cause == DEATH_EXITED && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    if ((outcome->hits & LIMIT_BIT(LIMIT_MEMORY)) && killed)
        set_cause(self, DEATH_OUT_OF_MEMORY, SLICE(""));
}

static void report_death(struct interpreter *self)
{
    AUTO_FREE char *detail = slice_copy(buffer_slice(&self->detail));
    struct death death = self->death;
    death.detail = detail;
    death.has_heir = self->heir != 0;
    if (self->heir) {
        begin_life(self, SUCCESSION_PATIENCE);
        sandbox_send(self->sandbox, FRAME_WAKE, self->heir, SLICE(""));
    }
    self->events->died(self->context, &death);
}

static void on_step_taken(void *context, enum sandbox_step step)
{
    struct interpreter *self = context;
    if (step == STEP_HOLD && !self->killed) {
        blame_memory(self, sandbox_outcome(self->sandbox));
        report_death(self);
    } else if (self->state == INTERPRETER_READY) {
        self->events->step_taken(self->context, step);
    }
}

static void on_ended(void *context, const struct sandbox_end *end)
{
    struct interpreter *self = context;
    if (end->failure)
        set_cause(self, DEATH_SANDBOX_FAILED, slice_of(end->failure));
    else if (end->oversized_frame)
        set_cause(self, DEATH_BAD_FRAME, SLICE("an oversized frame"));
    else if (end->outcome->stopped & LIMIT_BIT(LIMIT_DISK))
        set_cause(self, DEATH_OUT_OF_DISK, SLICE(""));
    else
        blame_memory(self, end->outcome);
    loop_stop_timer(self->loop, &self->patience);
    self->state = INTERPRETER_DOWN;
    self->copies.count = self->heir = 0;
    report_death(self);
}

static void on_patience_over(void *context)
{
    struct interpreter *self = context;
    AUTO_FREE char *text =
        alloc_format("Python was not ready after %s", units_time(START_PATIENCE).text);
    if (self->state == INTERPRETER_STARTING && !self->heir)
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
        .patience = {.callback = on_patience_over, .context = self},
    };
    return self;
}

void interpreter_free(struct interpreter *interpreter)
{
    loop_stop_timer(interpreter->loop, &interpreter->patience);
    indexes_free(&interpreter->copies);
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
    interpreter->killed = false;
    begin_life(interpreter, START_PATIENCE);
    sandbox_start(interpreter->sandbox, &events, interpreter);
}

void interpreter_request(struct interpreter *interpreter, uint32_t request, struct slice order,
                         struct slice arguments)
{
    AUTO_BUFFER struct buffer payload = {0};
    frame_append_part(&payload, order);
    buffer_append(&payload, arguments);
    /* Only one that withholds its answers can use them up, and its next is then rejected. */
    uint32_t *place = find_request(interpreter, 0);
    if (place)
        *place = request;
    sandbox_send(interpreter->sandbox, FRAME_REQUEST, request, buffer_slice(&payload));
}

void interpreter_let_run(struct interpreter *interpreter)
{
    sandbox_send(interpreter->sandbox, FRAME_REQUEST, 0, SLICE(""));
}

void interpreter_answer(struct interpreter *interpreter, struct slice value)
{
    sandbox_send(interpreter->sandbox, FRAME_ANSWER, 0, value);
}

void interpreter_interrupt(struct interpreter *interpreter)
{
    sandbox_send(interpreter->sandbox, FRAME_INTERRUPT, 0, SLICE(""));
}

void interpreter_exempt(struct interpreter *interpreter, struct slice pids)
{
    sandbox_exempt(interpreter->sandbox, pids);
}

void interpreter_nudge(struct interpreter *interpreter)
{
    sandbox_send(interpreter->sandbox, FRAME_NUDGE, 0, SLICE(""));
}

void interpreter_take_step(struct interpreter *interpreter, enum sandbox_step step,
                           const struct step_options *options)
{
    sandbox_take_step(interpreter->sandbox, step, options);
}

void interpreter_finish(struct interpreter *interpreter)
{
    interpreter->finishing = true;
    sandbox_send(interpreter->sandbox, FRAME_FINISH, 0, SLICE(""));
}

void interpreter_stop(struct interpreter *interpreter)
{
    if (interpreter->state != INTERPRETER_READY || !interpreter->copies.count) {
        interpreter_kill(interpreter);
        return;
    }
    interpreter->state = INTERPRETER_DYING;
    loop_start_timer(interpreter->loop, &interpreter->patience, SUCCESSION_PATIENCE);
    sandbox_send(interpreter->sandbox, FRAME_STOP, 0, SLICE(""));
}

void interpreter_kill(struct interpreter *interpreter)
{
    if (interpreter->state == INTERPRETER_DOWN)
        return;
    const struct death *death = &interpreter->death;
    interpreter->state = INTERPRETER_DYING;
    interpreter->killed = true;
    sandbox_end(interpreter->sandbox,
                interpreter->finishing && death->cause == DEATH_EXITED && !death->wait_status,
                NULL);
}

const struct indexes *interpreter_copies(const struct interpreter *interpreter)
{
    return &interpreter->copies;
}

void interpreter_drop_copy(struct interpreter *interpreter, uint32_t pid)
{
    sandbox_send(interpreter->sandbox, FRAME_DROP, pid, SLICE(""));
}
