/* `redoubt kernel`: the process around a server, with its signals and its parent. */
#include "kernel/cli/command.h"
#include "kernel/jupyter/server.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/state_dir.h"

#include "common/os/path.h"
#include "kernel/journal/journal_folder.h"
#include <signal.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <unistd.h>

enum {
    OPTION_CONNECTION_FILE,
    OPTION_TRANSIENT,
    OPTION_APART,
    OPTION_STATE,
    OPTION_RESUMABLE,
    OPTION_RESUME,
    OPTION_FORK,
    OPTION_LINK
};

static const struct option OPTIONS[] = {
    [OPTION_CONNECTION_FILE] = {"connection-file", 'f', "FILE", "Jupyter's connection file"},
    [OPTION_TRANSIENT] = {"transient", 0, NULL,
                          "delete the journal and the saved values at the end"},
    [OPTION_APART] = {"apart", 0, NULL, "share no caches or %pip packages with other sessions"},
    [OPTION_STATE] = {"state", 0, "DIR",
                      "keep the journal and saved values there, for other machines"},
    [OPTION_RESUMABLE] = {"resumable", 0, "ID",
                          "be known by ID, not by FILE, and take SIGTERM for a kill"},
    [OPTION_RESUME] = {"resume", 0, NULL, "go on from where this session was paused"},
    [OPTION_FORK] = {"fork", 0, "ID", "start as the fork that another kernel has prepared"},
    [OPTION_LINK] = {"link", 0, "PATH",
                     "let cells have the working folder as their home, at that path"},
    {NULL, 0, NULL, NULL},
};

struct process {
    struct loop *loop;
    struct server *server;
    struct watch signals, parent;
    bool resumable;
};

/* A node that goes down in order must leave the journal as one that is cut off does. */
static void end(struct process *self)
{
    if (self->resumable)
        kill(getpid(), SIGKILL);
    server_shut_down(self->server);
}

static void on_signal(void *context)
{
    struct process *self = context;
    int signal = loop_take_signal(self->signals.fd);
    if (signal == SIGINT)
        server_interrupt(self->server);
    else if (signal)
        end(self);
}

static void on_parent_gone(void *context)
{
    struct process *self = context;
    log_line("shutting down, because the program that started this kernel has ended");
    loop_watch(self->loop, &self->parent, self->parent.fd, 0);
    end(self);
}

/* A pid that is not there belongs to another pid namespace, as with a kernel in a container. */
static int open_parent(void)
{
    const char *text = getenv("JPY_PARENT_PID");
    long pid = text ? strtol(text, NULL, 10) : 0;
    return pid > 1 && pid <= INT32_MAX ? pidfd_open((pid_t)pid, 0) : -1;
}

/* VS Code leaves its quote marks around a path that has a space. */
static char *unquote(const char *path)
{
    size_t size = strlen(path);
    bool quoted = size > 2 && path[0] == '"' && path[size - 1] == '"' && access(path, F_OK) < 0;
    return quoted ? slice_copy((struct slice){path + 1, size - 2}) : alloc_string(path);
}

struct source {
    struct server_source base; /* first, so that it leads back here */
    struct loop *loop;
    struct arguments *arguments;
    const char *connection_file, *shared;
};

static void close_source(struct source *self)
{
    journal_file_close(&self->base.journal);
}

static struct sandbox *open_sandbox(struct source *self, const struct layer_owner *owner,
                                    struct error *error)
{
    struct arguments *arguments = self->arguments;
    struct journal *journal = &self->base.journal;
    const char *shared = self->shared;
    struct python python;
    if (backend_find_python(&python, &arguments->policy, false, error) < 0)
        return NULL;
    const char *link = arguments->values[OPTION_LINK];
    AUTO_STRLIST env = {0};
    AUTO_STRLIST hidden = {0};
    strlist_add(&env, "JPY_SESSION_NAME");
    strlist_add(&hidden, self->connection_file);
    if (shared)
        strlist_adopt(&hidden, alloc_format("%s/" STATE_DIR_FOLDERS, shared));
    AUTO_FREE char *paused_at =
        journal->path && !shared ? path_join(journal->path, PAUSED_SANDBOX) : NULL;
    bool imports = journal->was_paused && access(journal->exported, F_OK) == 0;
    struct spec_extras extras = {.folder = ".",
                                 .apart = journal->pause.apart,
                                 .arguments = arguments->ipython,
                                 .env = env,
                                 .hidden = hidden,
                                 .saved = journal->saved,
                                 /* A warm sandbox has its saved values on this machine. */
                                 .may_be_pooled = !shared && !journal->was_paused && !link,
                                 .link = link,
                                 /* A replay must order sets as the first run did. */
                                 .has_seed = journal->size > 0 || journal->was_paused,
                                 .seed = journal->seed,
                                 .owner = *owner,
                                 .forked = journal->pause.forked,
                                 .imported = imports ? journal->exported : NULL,
                                 .paused_at = paused_at,
                                 .is_paused = &journal->is_paused};
    struct sandbox *sandbox = sandbox_new(self->loop, &arguments->policy, &python, &extras, error);
    python_free(&python);
    journal->seed = sandbox ? sandbox_seed(sandbox) : journal->seed;
    return sandbox;
}

static struct sandbox *open_source(struct server_source *base, const char *notebook,
                                   struct error *error)
{
    struct source *self = (struct source *)base;
    const char *const *values = self->arguments->values;
    struct layer_owner owner = {self->arguments->policy.session,
                                values[OPTION_RESUMABLE] ? values[OPTION_RESUMABLE]
                                                         : self->connection_file,
                                notebook ? notebook : getenv("JPY_SESSION_NAME"), false};
    struct journal *journal = &base->journal;
    uint64_t files = self->arguments->policy.files;
    struct resumption from = {values[OPTION_RESUME], values[OPTION_FORK]};
    if (journal_file_open(journal, self->shared, ".", &owner, &from, error) < 0)
        return NULL;
    journal->transient = values[OPTION_TRANSIENT] != NULL;
    if (!journal->was_paused)
        journal->pause = (struct pause){files, .apart = values[OPTION_APART] != NULL};
    if (journal->pause.files != files) {
        error_set(error, "this session can go on only under --files %s, as before",
                  policy_files_name(journal->pause.files));
        return NULL;
    }
    return open_sandbox(self, &owner, error);
}

static int serve(struct loop *loop, struct arguments *arguments, const char *connection_file,
                 const struct connection *connection, struct error *error)
{
    AUTO_CLOSE int parent = open_parent();
    AUTO_CLOSE int signals = loop_open_signals();
    if (signals < 0)
        return error_errno(error, "cannot watch for signals");
    AUTO_FREE char *shared = NULL;
    if (command_find_folder(arguments->values[OPTION_STATE], &shared, error) < 0)
        return error_wrap(error, "--state");
    CLEANUP(close_source)
    struct source source = {{.open = open_source}, loop, arguments, connection_file, shared};
    struct process self = {
        .loop = loop,
        .server = server_new(loop, connection, &source.base, &arguments->policy, error),
        .signals = {.callback = on_signal, .context = &self},
        .parent = {.callback = on_parent_gone, .context = &self},
        .resumable = arguments->values[OPTION_RESUMABLE] != NULL,
    };
    if (!self.server)
        return -EINVAL;
    loop_watch(loop, &self.signals, signals, EPOLLIN);
    loop_watch(loop, &self.parent, parent, parent < 0 ? 0 : EPOLLIN);
    loop_run(loop);
    const char *failure = server_failure(self.server);
    int result = failure ? error_set(error, "the sandbox cannot start: %s", failure) : EXIT_SUCCESS;
    server_free(self.server);
    return result;
}

static int run(struct arguments *arguments, struct error *error)
{
    if (!arguments->values[OPTION_CONNECTION_FILE]) {
        log_line("the kernel needs a connection file (-f FILE), which Jupyter gives it.\n"
                 "Run `redoubt install`, then pick Redoubt in JupyterLab or VS Code.");
        return EXIT_USAGE;
    }
    if (arguments->values[OPTION_LINK] && *arguments->values[OPTION_LINK] != '/')
        return error_set(error, "--link takes an absolute path");
    AUTO_FREE char *path = unquote(arguments->values[OPTION_CONNECTION_FILE]);
    struct connection connection;
    int result = connection_read(&connection, path, error);
    if (result == 0) {
        struct loop *loop = loop_new(error);
        result = loop ? serve(loop, arguments, path, &connection, error) : -ENOMEM;
        loop_free(loop);
    }
    connection_free(&connection);
    return result;
}

const struct command COMMAND_KERNEL = {
    .name = "kernel",
    .usage = "-f FILE [POLICY]",
    .summary = "Run as a Jupyter kernel. Jupyter starts this itself.",
    .options = OPTIONS,
    .takes = TAKES_INSTALLED | TAKES_POLICY | TAKES_IPYTHON,
    .run = run,
};
