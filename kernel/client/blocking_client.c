#include "kernel/client/blocking_client.h"

#include "common/json/jsontext.h"
#include "common/os/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* How long an interrupted cell has to show its traceback. */
#define GRACE (2 * SECOND)

static void quit(void *context)
{
    struct driver *self = context;
    loop_quit(self->loop);
}

static void on_signal(void *context)
{
    struct driver *self = context;
    int signal = loop_take_signal(self->signals.fd);
    if (!signal)
        return;
    bool interrupts = self->request && !self->signal;
    if (interrupts)
        client_send(remote_client(self->remote), CHANNEL_CONTROL, "interrupt_request", SLICE("{}"),
                    SLICE("{}"));
    self->signal = self->signal ? self->signal : signal;
    loop_start_timer(self->loop, &self->grace, interrupts ? GRACE : 0);
}

static void on_ready(void *context, struct slice info)
{
    struct driver *self = context;
    buffer_set(&self->info, info);
    self->ready = true;
    quit(self);
}

static void on_message(void *context, const struct client_message *message)
{
    struct driver *self = context;
    if (!self->request || message->request != self->request)
        return;
    if (message->channel == CHANNEL_SHELL && !self->replied) {
        buffer_append(&self->reply, message->content);
        buffer_append(&self->metadata, message->metadata);
        self->replied = true;
    } else if (!strcmp(message->type, "status")) {
        self->idle |=
            slice_equals(jsontext_member(message->content, "execution_state"), "\"idle\"");
    } else if (message->channel == CHANNEL_IOPUB) {
        self->on_published(self->context, message);
    }
    if (self->replied && self->idle)
        quit(self);
}

static void on_lost(void *context, const char *cause)
{
    struct driver *self = context;
    self->loss = alloc_string(cause);
    quit(self);
}

static int check(const struct driver *self, struct error *error)
{
    if (self->signal)
        return error_set(error, "interrupted by SIG%s", sigabbrev_np(self->signal));
    return self->loss ? error_set(error, "%s", self->loss) : 0;
}

int driver_open(struct driver *driver, struct error *error)
{
    driver->signals = (struct watch){.callback = on_signal, .context = driver, .fd = -1};
    driver->grace = (struct timer){.callback = quit, .context = driver};
    if (!(driver->loop = loop_new(error)))
        return -ENOMEM;
    int signals = loop_open_signals();
    if (signals < 0)
        return error_errno(error, "cannot watch for signals");
    loop_watch(driver->loop, &driver->signals, signals, EPOLLIN);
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

static int launch(struct driver *self, struct error *error)
{
    static const struct client_events events = {on_ready, on_message, on_lost};
    AUTO_STRLIST struct strlist flags = {0};
    for (size_t i = 0; i < self->flags->count; i++)
        strlist_adopt(&flags, anchor_flag(self->flags->items[i]));
    remote_free(self->remote);
    alloc_free_at(&self->loss);
    self->remote = NULL;
    self->ready = false;
    AUTO_CLOSE int here = open(".", O_PATH | O_CLOEXEC);
    if (here < 0 || chdir(self->folder) < 0)
        return error_errno(error, "cannot enter %s", self->folder);
    self->remote = remote_launch(self->loop, self->policy, &flags, &events, self, error);
    if (fchdir(here) < 0)
        return error_errno(error, "cannot go back to the current folder");
    while (self->remote && !self->ready && check(self, error) == 0)
        loop_run(self->loop);
    return self->ready ? 0 : -EIO;
}

int driver_start(struct driver *driver, struct error *error)
{
    if (launch(driver, error) < 0)
        return -EIO;
    if (!driver->policy->session)
        return 0;
    /* A named session goes on from where it was killed, and starts empty after a clean end. */
    if (driver_ask(driver, "redoubt_context_request", SLICE("{}"), SLICE("{}"), error) < 0)
        return -EIO;
    struct slice context = jsontext_member(buffer_slice(&driver->reply), "context");
    return jsontext_inside(jsontext_member(context, "executions")).size ? launch(driver, error) : 0;
}

int driver_ask(struct driver *driver, const char *type, struct slice metadata, struct slice content,
               struct error *error)
{
    buffer_clear(&driver->reply);
    buffer_clear(&driver->metadata);
    if (check(driver, error) < 0)
        return -EINTR;
    driver->replied = driver->idle = false;
    driver->request =
        client_send(remote_client(driver->remote), CHANNEL_SHELL, type, metadata, content);
    loop_run(driver->loop);
    driver->request = 0;
    return check(driver, error);
}

bool driver_succeeded(const struct driver *driver)
{
    return slice_equals(jsontext_member(buffer_slice(&driver->reply), "status"), "\"ok\"");
}

void driver_close(struct driver *driver)
{
    remote_free(driver->remote);
    alloc_close_at(&driver->signals.fd);
    loop_free(driver->loop);
    alloc_free_at(&driver->loss);
    buffer_free(&driver->info);
    buffer_free(&driver->reply);
    buffer_free(&driver->metadata);
}
