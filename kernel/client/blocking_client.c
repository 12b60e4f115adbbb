#include "kernel/client/blocking_client.h"

#include "common/json/jsontext.h"
#include "common/os/path.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

/* How long an interrupted cell has to show its traceback. */
#define GRACE (2 * SECOND)

static void quit(void *context)
{
    struct blocking_client *self = context;
    loop_quit(self->loop);
}

static void on_signal(void *context)
{
    struct blocking_client *self = context;
    int signal = loop_take_signal(self->signals.fd);
    if (!signal)
        return;
    bool interrupts = self->is_asking && !self->signal;
    if (interrupts)
        client_interrupt(kernel_manager_client(self->manager));
    self->signal = self->signal ? self->signal : signal;
    loop_start_timer(self->loop, &self->grace, interrupts ? GRACE : 0);
}

static void on_ready(void *context, struct slice info)
{
    struct blocking_client *self = context;
    buffer_set(&self->info, info);
    self->ready = true;
    quit(self);
}

static void on_output(void *context, const struct client_message *message)
{
    struct blocking_client *self = context;
    if (strcmp(message->type, "status") != 0)
        self->on_published(self->context, message);
}

static void on_lost(void *context, const char *cause)
{
    struct blocking_client *self = context;
    self->loss = alloc_string(cause);
    quit(self);
}

static int check(const struct blocking_client *self, struct error *error)
{
    if (self->signal)
        return error_set(error, "interrupted by SIG%s", sigabbrev_np(self->signal));
    return self->loss ? error_set(error, "%s", self->loss) : 0;
}

int blocking_client_open(struct blocking_client *self, struct error *error)
{
    self->signals = (struct watch){.callback = on_signal, .context = self, .fd = -1};
    self->grace = (struct timer){.callback = quit, .context = self};
    if (!(self->loop = loop_new(error)))
        return -ENOMEM;
    int signals = loop_open_signals();
    if (signals < 0)
        return error_errno(error, "cannot watch for signals");
    loop_watch(self->loop, &self->signals, signals, EPOLLIN);
    return 0;
}

/* The paths in flags are from where the user is, and the kernel starts elsewhere. */
static char *anchor_flag(const char *flag)
{
    const char *value = strchr(flag, '=') + 1;
    struct slice name = {flag, (size_t)(value - flag)};
    bool is_path =
        slice_equals(name, "mount=") || (slice_equals(name, "python=") && strchr(value, '/'));
    AUTO_FREE char *expanded = path_expand(value);
    AUTO_FREE char *absolute = path_absolute(expanded);
    return alloc_format("%.*s%s", SLICE_ARGS(name), is_path ? absolute : value);
}

static int launch(struct blocking_client *self, struct error *error)
{
    static const struct client_events events = {on_ready, NULL, on_lost};
    AUTO_STRLIST flags = {0};
    for (size_t i = 0; i < self->flags->count; i++)
        strlist_adopt(&flags, anchor_flag(self->flags->items[i]));
    kernel_manager_free(self->manager);
    alloc_free_at(&self->loss);
    self->manager = NULL;
    self->ready = false;
    AUTO_CLOSE int here = open(".", O_PATH | O_CLOEXEC);
    if (here < 0 || chdir(self->folder) < 0)
        return error_errno(error, "cannot enter %s", self->folder);
    self->manager =
        kernel_manager_launch(self->loop, self->policy, &flags, NULL, &events, self, error);
    if (fchdir(here) < 0)
        return error_errno(error, "cannot go back to the current folder");
    while (self->manager && !self->ready && check(self, error) == 0)
        loop_run(self->loop);
    return self->ready ? 0 : -EIO;
}

int blocking_client_start(struct blocking_client *self, struct error *error)
{
    if (launch(self, error) < 0)
        return -EIO;
    if (!self->policy->session)
        return 0;
    /* A named session goes on from where it was killed, and starts empty after a clean end. */
    if (blocking_client_ask(self, "redoubt_context_request", SLICE("{}"), SLICE("{}"), error) < 0)
        return -EIO;
    struct slice context = jsontext_member(buffer_slice(&self->request.reply), "context");
    return jsontext_inside(jsontext_member(context, "executions")).size ? launch(self, error) : 0;
}

int blocking_client_ask(struct blocking_client *self, const char *type, struct slice metadata,
                        struct slice content, struct error *error)
{
    buffer_clear(&self->request.reply);
    buffer_clear(&self->request.metadata);
    if (check(self, error) < 0)
        return -EINTR;
    self->request.output = on_output;
    self->request.done = quit;
    self->request.context = self;
    client_ask(kernel_manager_client(self->manager), &self->request, type, metadata, content);
    self->is_asking = true;
    loop_run(self->loop);
    self->is_asking = false;
    return check(self, error);
}

bool blocking_client_succeeded(const struct blocking_client *self)
{
    return slice_equals(jsontext_member(buffer_slice(&self->request.reply), "status"), "\"ok\"");
}

void blocking_client_close(struct blocking_client *self)
{
    kernel_manager_free(self->manager);
    alloc_close_at(&self->signals.fd);
    loop_free(self->loop);
    alloc_free_at(&self->loss);
    buffer_free(&self->info);
    buffer_free(&self->request.reply);
    buffer_free(&self->request.metadata);
}
