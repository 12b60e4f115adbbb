/* `redoubt pool`: the process around a pool, and the kinds that it keeps. */
#include "sandbox/pool/pool.h"

#include "kernel/cli/command.h"
#include "sandbox/backends/backends.h"
#include "sandbox/python/python.h"

#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { OPTION_SIZE };

static const struct option OPTIONS[] = {
    [OPTION_SIZE] = {"size", 0, "N", "how many to keep for each kind of use (2)"},
    {0},
};

/* Kernels first, since they make the folder of packages that the rest see. `run` is one too. */
static const struct {
    const struct command *command; /* whose policy it has */
    bool once, apart;
} KINDS[POOL_MAX_KINDS] = {
    {&COMMAND_KERNEL, false, false},
    {&COMMAND_MCP, false, true},
    {&COMMAND_EXEC, false, true}, /* the Python API's sessions */
    {&COMMAND_EXEC, true, false},
};

struct process {
    struct loop *loop;
    struct error *error;
    int result;
    struct pool_kind kinds[POOL_MAX_KINDS];
    size_t kind_count;
    uint64_t size;
    struct watch signals;
};

static void on_signal(void *context)
{
    struct process *self = context;
    int signal = loop_take_signal(self->signals.fd);
    if (signal && signal != SIGCHLD)
        loop_quit(self->loop);
    /* The launchers that have been handed over. */
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}

static void on_full(void *context)
{
    const struct process *self = context;
    printf("The pool is ready, with %ju warm for %s. Ctrl-C ends it.\n", (uintmax_t)self->size,
           self->kind_count > 1 ? "each of exec, MCP, sessions and kernels" : "exec");
    fflush(stdout);
}

static void on_failed(void *context, const char *cause)
{
    struct process *self = context;
    self->result = error_set(self->error, "the sandbox cannot start: %s", cause);
    loop_quit(self->loop);
}

static int read_size(const char *text, uint64_t *size, struct error *error)
{
    if (units_parse_count(text ? text : "2", size, error) < 0 || !*size || *size > POOL_MAX_SIZE)
        return error_set(error, "--size: '%s' is not a number from 1 to %d", text, POOL_MAX_SIZE);
    return 0;
}

static int list_kinds(struct process *self, const struct arguments *arguments)
{
    CLEANUP(python_free) struct python python = {0};
    bool has_ipython = backend_find_python(&python, &arguments->policy, false, self->error) == 0;
    if (!has_ipython)
        log_line("no kernels are kept: %s", self->error->text);
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (!has_ipython && !KINDS[i].once)
            continue;
        struct pool_kind *kind = &self->kinds[self->kind_count++];
        *kind = (struct pool_kind){.once = KINDS[i].once, .apart = KINDS[i].apart};
        AUTO_STRLIST flags = {0};
        for (char **flag = arguments->policy_flags.items; flag && *flag; flag++)
            strlist_add(&flags, *flag);
        if (command_resolve_policy(KINDS[i].command, &flags, &kind->policy, self->error) < 0)
            return -EINVAL;
    }
    return 0;
}

static int open_signals(void)
{
    sigset_t signals;
    int fd = loop_open_signals();
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sigprocmask(SIG_BLOCK, NULL, &signals);
    return fd < 0 ? fd : signalfd(fd, &signals, 0);
}

static int serve(struct process *self)
{
    static const struct pool_events events = {on_full, on_failed};
    AUTO_CLOSE int signals = open_signals();
    if (signals < 0)
        return error_errno(self->error, "cannot watch for signals");
    struct pool *pool =
        pool_new(self->loop, self->kinds, self->kind_count, self->size, &events, self, self->error);
    if (!pool)
        return -EIO;
    loop_watch(self->loop, &self->signals, signals, EPOLLIN);
    loop_run(self->loop);
    pool_free(pool);
    return self->result;
}

static int run(struct arguments *arguments, struct error *error)
{
    struct process self = {.error = error, .signals = {.callback = on_signal, .context = &self}};
    if (read_size(arguments->values[OPTION_SIZE], &self.size, error) < 0) {
        log_line("%s", error->text);
        return EXIT_USAGE;
    }
    int result = list_kinds(&self, arguments);
    if (result == 0)
        result = (self.loop = loop_new(error)) ? serve(&self) : -ENOMEM;
    loop_free(self.loop);
    for (size_t i = 0; i < self.kind_count; i++)
        policy_free(&self.kinds[i].policy);
    return result;
}

const struct command COMMAND_POOL = {
    .name = "pool",
    .usage = "[--size N] [POLICY]",
    .summary = "Keep warm sandboxes for the commands of this folder that have the same policy.",
    .options = OPTIONS,
    .takes = TAKES_POLICY,
    .profile = PROFILE_AGENT,
    .run = run,
};
