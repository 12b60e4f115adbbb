#include "kernel/session/oneshot.h"

#include "kernel/session/notice.h"
#include "sandbox/sandbox.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define INPUT_SIZE (64 * KIB)
#define KILLED_BY(signal) (128 + (signal))

struct runner {
    const struct oneshot *run;
    struct oneshot_result *result;
    struct error *error;
    struct loop *loop;
    struct sandbox *sandbox;
    struct watch input;
    uint64_t printed;
    unsigned clues;
    bool overflowed, exited;
    int failure;
};

static void send_input(void *context)
{
    struct runner *self = context;
    AUTO_BUFFER struct buffer bytes = {0};
    if (buffer_read(&bytes, self->run->input, INPUT_SIZE) == -EAGAIN)
        return;
    loop_watch(self->loop, &self->input, self->run->input, 0);
    sandbox_send(self->sandbox, FRAME_INPUT, 0, buffer_slice(&bytes));
}

/* epoll refuses files, and those never make a reader wait. */
static void await_input(struct runner *self)
{
    struct stat status = {0};
    int input = self->run->input;
    fstat(input, &status);
    if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(input))
        loop_watch(self->loop, &self->input, input, EPOLLIN);
    else
        send_input(self);
}

static int write_all(int fd, struct slice bytes)
{
    AUTO_BUFFER struct buffer rest = {0};
    buffer_append(&rest, bytes);
    int result;
    while ((result = buffer_write(&rest, fd)) == 0 && buffer_size(&rest))
        poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
    return result;
}

static void stop(struct runner *self, int exit_code, bool in_order)
{
    self->exited = true;
    self->result->exit_code = exit_code;
    sandbox_end(self->sandbox, in_order);
}

static void pass_output(struct runner *self, bool is_stderr, struct slice bytes)
{
    uint64_t limit = self->run->policy->limits[LIMIT_OUTPUT];
    struct slice head = slice_head(bytes, limit ? (size_t)(limit - self->printed) : bytes.size);
    self->printed += head.size;
    self->overflowed |= head.size < bytes.size;
    self->clues |= is_stderr ? notice_find_clues(bytes) : 0;
    if (self->run->capture)
        buffer_append(is_stderr ? &self->result->err : &self->result->out, head);
    else if (write_all(is_stderr ? STDERR_FILENO : STDOUT_FILENO, head) < 0)
        stop(self, KILLED_BY(SIGPIPE), false);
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
    } else if (frame->type == FRAME_HUNGRY) {
        await_input(self);
    } else if (frame->type == FRAME_EXITED && slice_take_u32(&payload, &word)) {
        int status = (int)word;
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
    struct outcome *outcome = &result->outcome;
    outcome->hits |= self->overflowed ? LIMIT_BIT(LIMIT_OUTPUT) : 0;
    if (result->exit_code)
        notice_add_causes(outcome, self->run->policy,
                          self->clues |
                              (result->exit_code == KILLED_BY(SIGXFSZ) ? CLUE_TOO_LARGE : 0));
    if (outcome->stopped & LIMIT_BIT(LIMIT_TIMEOUT))
        result->exit_code = ONESHOT_TIMED_OUT;
    else if (result->exit_code && (outcome->hits & LIMIT_BIT(LIMIT_MEMORY)))
        result->exit_code = ONESHOT_OUT_OF_MEMORY;
}

static int run_in(struct runner *self)
{
    static const struct sandbox_events events = {on_frame, NULL, on_warning, on_ended};
    const struct oneshot *run = self->run;
    if (run->code_name &&
        sandbox_add_code(self->sandbox, run->code_name, run->code, self->error) < 0)
        return -EIO;
    usec_t start = units_now();
    self->result->exit_code = KILLED_BY(SIGKILL);
    sandbox_start(self->sandbox, &events, self);
    await_input(self);
    loop_run(self->loop);
    self->result->wall_time = units_now() - start;
    self->result->outcome = sandbox_take_outcome(self->sandbox);
    judge(self);
    return self->failure;
}

int oneshot_run(const struct oneshot *run, struct oneshot_result *result, struct error *error)
{
    struct spec_extras extras = {.folder = run->folder,
                                 .once = true,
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
    return failure;
}

void oneshot_result_free(struct oneshot_result *result)
{
    buffer_free(&result->out);
    buffer_free(&result->err);
    buffer_free(&result->warning);
    outcome_free(&result->outcome);
}
