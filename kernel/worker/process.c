#include "kernel/worker/process.h"

#include <signal.h>
#include <sys/wait.h>

#define START_PATIENCE (120 * SECOND)
/* For init to report a stop, for the launcher to hold the files, and for a restored worker to
 * answer. */
#define TAKE_OVER_PATIENCE (10 * SECOND)
#define SAVER_PATIENCE (30 * SECOND)
#define START_OUTPUT_SIZE (1500)

static uint32_t *find_request(struct process *self, uint32_t request)
{
    for (size_t i = 0; i < COUNT_OF(self->open_requests); i++)
        if (self->open_requests[i] == request)
            return &self->open_requests[i];
    return NULL;
}

static void set_cause(struct process *self, enum death_cause cause, struct slice detail)
{
    self->death.cause = cause;
    buffer_set(&self->detail, detail);
}

static void reject(struct process *self, const char *what)
{
    log_line("ending the sandbox, which sent %s", what);
    set_cause(self, DEATH_BAD_FRAME, slice_of(what));
    process_kill(self);
}

/* With no cell to show it in, this is kept to explain a start that fails. */
static void keep_start_output(struct process *self, struct slice text)
{
    buffer_append(&self->detail, text);
    if (buffer_size(&self->detail) > START_OUTPUT_SIZE)
        buffer_consume(&self->detail, buffer_size(&self->detail) - START_OUTPUT_SIZE);
}

static void become_ready(struct process *self)
{
    if (buffer_size(&self->detail))
        log_line("while starting, Python wrote:\n%s", buffer_string(&self->detail));
    buffer_clear(&self->detail);
    self->clock->stop(self->clock, &self->patience);
    self->chosen = 0;
    self->is_woken = false;
    self->state = PROCESS_READY;
    self->death.was_ready = true;
}

static void note_exit(struct process *self, const struct worker_message *message)
{
    self->is_woken = false;
    self->death.cause = DEATH_EXITED;
    self->death.wait_status = message->wait_status;
    if (self->death.was_ready)
        set_cause(self, DEATH_EXITED, message->text);
    if (self->killed || !self->forks.count || !self->events->choose_checkpoint) {
        process_kill(self);
        return;
    }
    self->chosen = self->events->choose_checkpoint(self->context);
    self->state = PROCESS_DYING;
    self->clock->start(self->clock, &self->patience,
                       self->chosen ? TAKE_OVER_PATIENCE : SAVER_PATIENCE);
    if (self->chosen)
        self->ops->take_step(self->sandbox, STEP_HOLD, NULL);
}

static void note_forks(struct process *self, struct slice words)
{
    self->forks.count = 0;
    for (uint32_t pid; slice_take_u32(&words, &pid);)
        indexes_add(&self->forks, pid);
    if (self->chosen ? !indexes_contain(&self->forks, self->chosen)
                     : self->death.cause == DEATH_EXITED && !self->forks.count)
        process_kill(self);
}

static void accept_message(struct process *self, const struct worker_message *message)
{
    bool text = message->type == FRAME_STDOUT || message->type == FRAME_STDERR;
    if (message->type == FRAME_FORKS) {
        note_forks(self, message->text);
        self->events->message(self->context, message);
    } else if (message->type == FRAME_WOKEN) {
        self->is_woken = self->state == PROCESS_STARTING && self->chosen;
        self->events->message(self->context, message);
    } else if (message->type == FRAME_EXITED) {
        note_exit(self, message);
    } else if (text && !self->death.was_ready) {
        keep_start_output(self, message->text);
    } else if (text || message->type == FRAME_PUBLISH || message->type == FRAME_FINGERPRINTS ||
               self->state != PROCESS_DYING) {
        if (message->type == FRAME_READY)
            become_ready(self);
        if (message->type == FRAME_DONE || message->suspends)
            *find_request(self, message->request) = 0;
        if (message->suspends)
            self->suspended = message->request;
        self->events->message(self->context, message);
    }
}

static void on_frame(void *context, const struct frame *frame)
{
    struct process *self = context;
    /* Forks outlive the interpreter. */
    if (self->death.cause != DEATH_VANISHED && frame->type != FRAME_FORKS &&
        frame->type != FRAME_FINGERPRINTS)
        return;
    struct worker_message message;
    struct error error;
    enum decode_state state = self->death.was_ready ? DECODE_WHILE_READY : DECODE_WHILE_STARTING;
    int result = decode_frame(frame, state, &message, &error);
    if (result == -EBADMSG)
        self->events->unfit_output(self->context, frame->request, error.text);
    else if (result < 0)
        reject(self, error.text);
    else if (message.answers_request && (!message.request || !find_request(self, message.request)))
        reject(self, "an answer to no request");
    else if (message.suspends && message.request >= PROCESS_VARIABLES_REQUEST)
        reject(self, "a call that suspends a request of the kernel itself");
    else
        accept_message(self, &message);
}

static void begin_life(struct process *self, usec_t patience)
{
    self->state = PROCESS_STARTING;
    memset(self->open_requests, 0, sizeof self->open_requests);
    self->suspended = 0;
    self->is_held = false;
    self->death = (struct exit_status){0};
    set_cause(self, DEATH_VANISHED, SLICE(""));
    self->clock->start(self->clock, &self->patience, patience);
}

static void blame_memory(struct process *self, const struct status_report *status)
{
    int wait_status = self->death.wait_status;
    bool killed = self->death.cause == DEATH_VANISHED ||
                  (self->death.cause == DEATH_EXITED && WIFSIGNALED(wait_status) &&
                   WTERMSIG(wait_status) == SIGKILL);
    if ((status->hits & LIMIT_BIT(LIMIT_MEMORY)) && killed)
        set_cause(self, DEATH_OUT_OF_MEMORY, SLICE(""));
}

static void report_death(struct process *self)
{
    AUTO_FREE char *detail = slice_copy(buffer_slice(&self->detail));
    struct exit_status death = self->death;
    death.detail = detail;
    death.has_checkpoint = self->chosen != 0;
    if (self->chosen) {
        begin_life(self, TAKE_OVER_PATIENCE);
        process_send(self, FRAME_WAKE, self->chosen);
    }
    self->events->died(self->context, &death);
}

static void on_step_taken(void *context, enum sandbox_step step)
{
    struct process *self = context;
    bool is_owed = step >= STEP_TAKE_BACK && step <= STEP_REVIEW;
    if (self->state == PROCESS_READY || is_owed)
        self->events->step_taken(self->context, step);
    self->is_held |= step == STEP_HOLD;
    if (!self->is_held || self->killed)
        return;
    /* It takes as long as the files need. */
    self->clock->stop(self->clock, &self->patience);
    if (self->events->take_owed_step(self->context))
        return;
    blame_memory(self, self->ops->status(self->sandbox));
    report_death(self);
}

static void on_ended(void *context, const struct sandbox_end *end)
{
    struct process *self = context;
    if (end->failure)
        set_cause(self, DEATH_SANDBOX_FAILED, slice_of(end->failure));
    else if (end->oversized_frame)
        set_cause(self, DEATH_BAD_FRAME, SLICE("an oversized frame"));
    else if (end->status->stopped & LIMIT_BIT(LIMIT_DISK))
        set_cause(self, DEATH_OUT_OF_DISK, SLICE(""));
    else
        blame_memory(self, end->status);
    self->clock->stop(self->clock, &self->patience);
    self->state = PROCESS_DOWN;
    self->is_woken = false;
    self->forks.count = self->chosen = 0;
    report_death(self);
}

static void on_ports(void *context, struct slice text)
{
    struct process *self = context;
    buffer_set(&self->ports, text);
}

static void on_patience_over(void *context)
{
    struct process *self = context;
    AUTO_FREE char *text =
        alloc_format("Python was not ready after %s", units_time(START_PATIENCE).text);
    if (self->state == PROCESS_STARTING && !self->chosen)
        set_cause(self, DEATH_SANDBOX_FAILED, slice_of(text));
    process_kill(self);
}

void process_free(struct process *self)
{
    self->ops->free(self->sandbox);
    self->clock->stop(self->clock, &self->patience);
    indexes_free(&self->forks);
    buffer_free(&self->detail);
    buffer_free(&self->ports);
}

void process_start(struct process *self)
{
    static const struct sandbox_events events = {on_frame, on_step_taken, NULL, on_ended, on_ports};
    self->killed = false;
    self->patience.callback = on_patience_over;
    self->patience.context = self;
    begin_life(self, START_PATIENCE);
    self->ops->start(self->sandbox, &events, self);
}

void process_request(struct process *self, uint32_t id, const struct worker_request *request)
{
    AUTO_BUFFER payload = {0};
    struct worker_request sent = *request;
    bool returns = id == self->suspended;
    if (returns) {
        sent.message = SLICE("");
        self->suspended = 0;
    }
    worker_request_append(&payload, &sent);
    /* Only one that withholds its answers can use them up, and its next is then rejected. */
    uint32_t *place = find_request(self, 0);
    if (place)
        *place = id;
    self->ops->send(self->sandbox, returns ? FRAME_RETURN : FRAME_REQUEST, id,
                    buffer_slice(&payload));
}

void process_withdraw(struct process *self, uint32_t id)
{
    uint32_t *place = find_request(self, id);
    if (place)
        *place = 0;
}

void process_return(struct process *self, const struct call_result *result)
{
    AUTO_BUFFER payload = {0};
    call_result_append(&payload, result);
    self->ops->send(self->sandbox, FRAME_RETURN, 0, buffer_slice(&payload));
}

void process_return_text(struct process *self, struct slice value)
{
    AUTO_FREE char *payload = alloc_format("{\"text\":%.*s}", SLICE_ARGS(value));
    self->ops->send(self->sandbox, FRAME_RETURN, 0, slice_of(payload));
}

void process_send(struct process *self, enum frame_type type, uint32_t request)
{
    self->ops->send(self->sandbox, type, request, SLICE(""));
}

void process_take_step(struct process *self, enum sandbox_step step,
                       const struct step_options *options)
{
    self->ops->take_step(self->sandbox, step, options);
}

void process_finish(struct process *self)
{
    self->finishing = true;
    process_send(self, FRAME_FINISH, 0);
}

void process_stop(struct process *self)
{
    if ((self->state != PROCESS_READY && !self->is_woken) || !self->forks.count) {
        process_kill(self);
        return;
    }
    self->is_woken = false;
    self->chosen = 0;
    self->state = PROCESS_DYING;
    self->clock->start(self->clock, &self->patience, TAKE_OVER_PATIENCE);
    process_send(self, FRAME_STOP, 0);
}

void process_kill(struct process *self)
{
    if (self->state == PROCESS_DOWN)
        return;
    const struct exit_status *death = &self->death;
    self->state = PROCESS_DYING;
    self->killed = true;
    self->is_woken = false;
    self->ops->end(self->sandbox,
                   self->finishing && death->cause == DEATH_EXITED && !death->wait_status, NULL);
}
