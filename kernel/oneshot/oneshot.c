#include "kernel/oneshot/oneshot.h"

#include "kernel/output/denied_paths.h"
#include "kernel/output/notice.h"
#include "kernel/output/terminal.h"
#include "sandbox/sandbox.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#define INPUT_SIZE (64 * KIB)
#define INTERRUPT_PATIENCE (2 * SECOND)
#define KILLED_BY(signal) (128 + (signal))

struct runner {
    const struct oneshot *run;
    struct oneshot_result *result;
    struct error *error;
    struct loop *loop;
    struct sandbox *sandbox;
    struct watch input, signals;
    struct timer patience;
    unsigned char last_byte; /* that a terminal has got */
    uint64_t printed[2];     /* stdout and stderr each have the limit, so a traceback always fits */
    unsigned clues;
    struct step_options denials;
    bool overflowed, exited;
    int failure;
};

static void send_input(void *context)
{
    struct runner *self = context;
    AUTO_BUFFER bytes = {0};
    /* A job in the background that reads its terminal is suspended, so it gets no input. */
    bool in_background = isatty(self->run->input) && tcgetpgrp(self->run->input) > 0 &&
                         tcgetpgrp(self->run->input) != getpgrp();
    if (!in_background && buffer_read(&bytes, self->run->input, INPUT_SIZE) == -EAGAIN)
        return;
    loop_watch(self->loop, &self->input, self->run->input, 0);
    sandbox_send(self->sandbox, FRAME_INPUT, 0, buffer_slice(&bytes));
}

static void await_input(struct runner *self)
{
    if (loop_can_watch(self->run->input))
        loop_watch(self->loop, &self->input, self->run->input, EPOLLIN);
    else
        send_input(self);
}

/* In pieces that cannot block, so that a reader who stalls does not keep a signal waiting. */
static int write_all(const struct runner *self, int fd, struct slice bytes)
{
    for (struct slice written; bytes.size;) {
        struct pollfd waits[] = {{fd, POLLOUT, 0}, {self->signals.fd, POLLIN, 0}};
        if (poll(waits, COUNT_OF(waits), -1) > 0 && !waits[0].revents)
            return 0;
        ssize_t count = write(fd, bytes.data, LESSER(bytes.size, PIPE_BUF));
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            return -1;
        slice_take(&bytes, (size_t)GREATER(count, 0), &written);
    }
    return 0;
}

/* A terminal can be told to set the clipboard, or to type an answer into the user's shell. */
static int pass_on(struct runner *self, int fd, struct slice bytes)
{
    AUTO_BUFFER harmless = {0};
    if (!isatty(fd))
        return write_all(self, fd, bytes);
    terminal_append_harmless(&harmless, bytes, &self->last_byte);
    return write_all(self, fd, buffer_slice(&harmless));
}

static void stop(struct runner *self, int exit_code, bool in_order)
{
    self->exited = true;
    self->result->exit_code = exit_code;
    sandbox_end(self->sandbox, in_order, exit_code ? &self->denials : NULL);
}

static void pass_output(struct runner *self, bool is_stderr, struct slice bytes)
{
    uint64_t limit = self->run->policy->limits[LIMIT_OUTPUT];
    struct slice head =
        slice_head(bytes, limit ? (size_t)(limit - self->printed[is_stderr]) : bytes.size);
    self->printed[is_stderr] += head.size;
    self->overflowed |= head.size < bytes.size;
    self->clues |= is_stderr ? notice_find_clues(bytes) : 0;
    if (is_stderr)
        denied_paths_find_in_text(&self->denials.words, bytes);
    if (self->run->capture) {
        buffer_append(is_stderr ? &self->result->err : &self->result->out, head);
    } else if (pass_on(self, is_stderr ? STDERR_FILENO : STDOUT_FILENO, head) < 0) {
        if (errno != EPIPE)
            self->failure = error_errno(self->error, "cannot write the output");
        stop(self, KILLED_BY(SIGPIPE), false);
    }
}

static void on_patience_over(void *context)
{
    struct runner *self = context;
    if (!self->exited)
        stop(self, KILLED_BY(SIGINT), false);
}

static void on_signal(void *context)
{
    struct runner *self = context;
    int signal = loop_take_signal(self->signals.fd);
    if (!signal || self->exited)
        return;
    if (signal != SIGINT || self->patience.running) {
        stop(self, KILLED_BY(signal), false);
        return;
    }
    sandbox_send(self->sandbox, FRAME_INTERRUPT, 0, SLICE(""));
    loop_start_timer(self->loop, &self->patience, INTERRUPT_PATIENCE);
}

static void on_frame(void *context, const struct frame *frame)
{
    struct runner *self = context;
    struct slice payload = frame->payload;
    uint32_t word;
    if (self->exited)
        return;
    if (frame->type == FRAME_STDOUT || frame->type == FRAME_STDERR) {
        pass_output(self, frame->type == FRAME_STDERR, payload);
    } else if (frame->type == FRAME_INPUT_TAKEN) {
        await_input(self);
    } else if (frame->type == FRAME_EXITED && slice_take_u32(&payload, &word)) {
        int status = (int)word;
        self->clues |= WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ ? CLUE_TOO_LARGE : 0;
        stop(self, WIFEXITED(status) ? WEXITSTATUS(status) : KILLED_BY(WTERMSIG(status)),
             WIFEXITED(status));
    } else {
        stop(self, KILLED_BY(SIGKILL), false);
    }
}

static void on_warning(void *context, struct slice text)
{
    struct runner *self = context;
    if (self->run->capture)
        buffer_append(&self->result->warning, text);
    else
        log_line("%.*s", SLICE_ARGS(text));
}

static void on_ended(void *context, const struct sandbox_end *end)
{
    struct runner *self = context;
    if (end->failure)
        self->failure = error_set(self->error, "the sandbox cannot start: %s", end->failure);
    loop_quit(self->loop);
}

static void judge(const struct runner *self)
{
    struct oneshot_result *result = self->result;
    struct status_report *status = &result->status;
    status->hits |= self->overflowed ? LIMIT_BIT(LIMIT_OUTPUT) : 0;
    if (result->exit_code)
        notice_add_causes(status, self->run->policy, self->clues);
    if (status->stopped & LIMIT_BIT(LIMIT_TIMEOUT))
        result->exit_code = ONESHOT_TIMED_OUT;
    else if (result->exit_code && (status->hits & LIMIT_BIT(LIMIT_MEMORY)))
        result->exit_code = ONESHOT_OUT_OF_MEMORY;
}

static int run_in(struct runner *self)
{
    static const struct sandbox_events events = {on_frame, NULL, on_warning, on_ended, NULL};
    const struct oneshot *run = self->run;
    if (run->code_name &&
        sandbox_add_code(self->sandbox, run->code_name, run->code, self->error) < 0)
        return -EIO;
    AUTO_CLOSE int signals = run->takes_signals ? loop_open_signals() : -1;
    self->signals = (struct watch){.callback = on_signal, .context = self, .fd = -1};
    self->patience = (struct timer){.callback = on_patience_over, .context = self};
    loop_watch(self->loop, &self->signals, signals, signals < 0 ? 0 : EPOLLIN);
    usec_t start = units_now();
    self->result->exit_code = KILLED_BY(SIGKILL);
    sandbox_start(self->sandbox, &events, self);
    await_input(self);
    loop_run(self->loop);
    self->result->wall_time = units_now() - start;
    self->result->status = sandbox_take_status(self->sandbox);
    judge(self);
    return self->failure;
}

int oneshot_run(const struct oneshot *run, struct oneshot_result *result, struct error *error)
{
    struct spec_extras extras = {.folder = run->folder,
                                 .once = true,
                                 .may_be_pooled = run->may_be_pooled,
                                 .arguments = run->command,
                                 .env = run->env,
                                 .owner.session = run->policy->session};
    struct runner self = {.run = run,
                          .result = result,
                          .error = error,
                          .loop = loop_new(error),
                          .input = {.callback = send_input, .context = &self}};
    self.sandbox =
        self.loop ? sandbox_new(self.loop, run->policy, run->python, &extras, error) : NULL;
    int failure = self.sandbox ? run_in(&self) : -EINVAL;
    if (failure)
        result->exit_code = ONESHOT_NO_SANDBOX;
    sandbox_free(self.sandbox);
    loop_free(self.loop);
    strlist_free(&self.denials.words);
    return failure;
}

void oneshot_result_free(struct oneshot_result *self)
{
    buffer_free(&self->out);
    buffer_free(&self->err);
    buffer_free(&self->warning);
    status_report_free(&self->status);
}
