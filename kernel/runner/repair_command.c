#include "kernel/runner/repair_command.h"

#include "common/os/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

struct repair_command {
    struct loop *loop;
    struct buffer *answer;
    pid_t pid;
    enum {
        REPAIR_COMMAND_RUNNING,
        REPAIR_COMMAND_ENDED,
        REPAIR_COMMAND_TIMED_OUT,
        REPAIR_COMMAND_FLOODED
    } state;
    struct watch output, end;
    struct timer deadline;
};

/* Returns whether there may be more to read at once. */
static bool read_some(struct repair_command *self)
{
    ssize_t count = buffer_read(self->answer, self->output.fd, 64 * KIB);
    if (count == 0)
        loop_watch(self->loop, &self->output, self->output.fd, 0);
    if (buffer_size(self->answer) <= REPAIR_COMMAND_MAX_ANSWER)
        return count > 0;
    self->state = REPAIR_COMMAND_FLOODED;
    loop_quit(self->loop);
    return false;
}

static void on_output(void *context)
{
    read_some(context);
}

/* A server that it has left running may keep the pipe open. */
static void on_end(void *context)
{
    struct repair_command *self = context;
    self->state = REPAIR_COMMAND_ENDED;
    while (read_some(self))
        continue;
    loop_quit(self->loop);
}

static void on_deadline(void *context)
{
    struct repair_command *self = context;
    self->state = REPAIR_COMMAND_TIMED_OUT;
    loop_quit(self->loop);
}

/* Its stdin is a file, so that it may read as little as it likes. Returns its stdout, or -1. */
static int start(struct repair_command *self, const char *command, struct buffer *request)
{
    AUTO_CLOSE int input = memfd_create("request", MFD_CLOEXEC);
    int ends[2];
    if (input < 0 || buffer_write(request, input) < 0 || lseek(input, 0, SEEK_SET) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    struct spawn shell = {(char *[]){"sh", "-c", (char *)command, NULL},
                          {input, theirs},
                          POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF,
                          .program = "/bin/sh"};
    pid_t pid = fcntl(ours, F_SETFL, O_NONBLOCK) < 0 ? -1 : spawn_start(&shell);
    if (pid < 0)
        return -1;
    self->pid = pid;
    return take_fd(&ours);
}

static int judge(const struct repair_command *self, int status, usec_t limit, struct error *error)
{
    if (self->state == REPAIR_COMMAND_TIMED_OUT)
        return error_set(error,
                         "the repair command passed the time limit of %s (--repair-timeout) and "
                         "was stopped",
                         units_time(limit).text);
    if (self->state == REPAIR_COMMAND_FLOODED)
        return error_set(error, "the repair command printed more than %s and was stopped",
                         units_size(REPAIR_COMMAND_MAX_ANSWER).text);
    if (self->state == REPAIR_COMMAND_RUNNING)
        return error_set(error, "the repair command was interrupted");
    if (WIFSIGNALED(status))
        return error_set(error, "the repair command was killed by signal %d (%s)", WTERMSIG(status),
                         strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status))
        return error_set(error, "the repair command failed with exit status %d",
                         WEXITSTATUS(status));
    return 0;
}

int repair_command_ask(struct blocking_client *client, const char *command, usec_t limit,
                       struct buffer *request, struct buffer *answer, struct error *error)
{
    struct repair_command self = {.loop = client->loop,
                                  .answer = answer,
                                  .output = {.callback = on_output, .context = &self},
                                  .end = {.callback = on_end, .context = &self},
                                  .deadline = {.callback = on_deadline, .context = &self}};
    AUTO_CLOSE int output = start(&self, command, request);
    if (output < 0)
        return error_errno(error, "cannot start the repair command");
    AUTO_CLOSE int process = pidfd_open(self.pid, 0);
    loop_watch(self.loop, &self.output, output, EPOLLIN);
    loop_watch(self.loop, &self.end, process, process < 0 ? 0 : EPOLLIN);
    if (limit)
        loop_start_timer(self.loop, &self.deadline, limit);
    while (process >= 0 && self.state == REPAIR_COMMAND_RUNNING && !client->signal)
        loop_run(self.loop);
    loop_stop_timer(self.loop, &self.deadline);
    loop_watch(self.loop, &self.output, output, 0);
    loop_watch(self.loop, &self.end, process, 0);
    if (self.state != REPAIR_COMMAND_ENDED)
        kill(-self.pid, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(self.pid, &status, 0));
    return judge(&self, status, limit, error);
}
