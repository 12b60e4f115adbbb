#include "kernel/client/kernel_manager.h"

#include "common/digest.h"
#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "common/os/path.h"
#include "common/os/program.h"
#include "common/os/spawn.h"
#include "common/os/tree.h"
#include "sandbox/policy/state_dir.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAUNCH_PATIENCE (150 * SECOND)
#define ATTACH_PATIENCE (5 * SECOND)
#define END_PATIENCE_MS 10000
#define MAX_LOG_SIZE (2 * KIB)

struct kernel_manager {
    struct loop *loop;
    const struct client_events *events;
    void *context;
    struct client *client;
    bool ready, lost;
    /* Of one that it has started. */
    char *folder, *file;
    struct strlist argv;
    int lock;
    pid_t pid;
    int wait_status; /* of the last one that has ended */
    struct watch log;
    struct buffer early_log;
};

static void lose(void *context, const char *cause)
{
    struct kernel_manager *self = context;
    if (self->lost)
        return;
    self->lost = true;
    AUTO_FREE char *copy = alloc_string(cause);
    self->events->lost(self->context, copy);
}

static void pass_log_on(struct kernel_manager *self)
{
    buffer_write(&self->early_log, STDERR_FILENO);
    buffer_clear(&self->early_log);
}

static void on_ready(void *context, struct slice info)
{
    struct kernel_manager *self = context;
    struct slice name = jsontext_unquoted(jsontext_member(info, "implementation"));
    AUTO_BUFFER cause = {0};
    self->ready = true;
    pass_log_on(self);
    if (slice_equals(name, "redoubt")) {
        self->events->ready(self->context, info);
        return;
    }
    buffer_printf(&cause, "that kernel is '");
    buffer_append_masked(&cause, slice_head(name, 100));
    buffer_printf(&cause, "', not Redoubt, so it has no sandbox and no history");
    lose(self, buffer_string(&cause));
}

static void on_late_output(void *context, const struct client_message *message)
{
    struct kernel_manager *self = context;
    if (!self->lost && self->events->late_output)
        self->events->late_output(self->context, message);
}

/* Before it is ready, its log is about to give the cause. */
static void on_client_lost(void *context, const char *cause)
{
    struct kernel_manager *self = context;
    if (self->ready || !self->pid)
        lose(self, cause);
    else
        kernel_manager_end(self);
}

static const struct client_events CLIENT_EVENTS = {on_ready, on_late_output, on_client_lost};

static void on_log(void *context)
{
    struct kernel_manager *self = context;
    ssize_t count = buffer_read(&self->early_log, self->log.fd, MAX_LOG_SIZE);
    if (self->ready || buffer_size(&self->early_log) > 2 * MAX_LOG_SIZE)
        pass_log_on(self);
    if (count > 0)
        return;
    loop_watch(self->loop, &self->log, self->log.fd, 0);
    struct slice text = buffer_slice(&self->early_log);
    slice_skip(&text, "redoubt: ");
    text.size -= text.size && text.data[text.size - 1] == '\n';
    AUTO_FREE char *cause = text.size ? slice_copy(text) : alloc_string("the kernel has ended");
    buffer_clear(&self->early_log);
    lose(self, cause);
}

static struct kernel_manager *create(struct loop *loop, const struct client_events *events,
                                     void *context)
{
    struct kernel_manager *self = alloc_zeroed(sizeof *self);
    *self = (struct kernel_manager){.loop = loop,
                                    .events = events,
                                    .context = context,
                                    .lock = -1,
                                    .log = {.callback = on_log, .context = self, .fd = -1}};
    return self;
}

/* Among Redoubt's state, which no sandbox and no other user can enter. */
static int make_folder(struct kernel_manager *self, struct error *error)
{
    AUTO_FREE char *state = state_dir_find(error);
    AUTO_FREE char *parent = state ? alloc_format("%s/connections", state) : NULL;
    if (!parent || path_make_folders(parent, 0700, error) < 0)
        return -EIO;
    AUTO_CLOSE int guard = path_lock(AT_FDCWD, parent, LOCK_EX);
    state_dir_sweep(guard);
    self->folder = alloc_format("%s/XXXXXX", parent);
    if (!mkdtemp(self->folder) || (self->lock = path_lock(AT_FDCWD, self->folder, LOCK_EX)) < 0)
        return error_errno(error, "cannot create a folder in %s", parent);
    return 0;
}

/* The sockets are named through a descriptor, since their paths have to be short. */
static int write_connection(const struct kernel_manager *self, const char *path,
                            struct error *error)
{
    char key[32];
    if (getrandom(key, sizeof key, 0) != sizeof key)
        return error_errno(error, "cannot draw a key");
    AUTO_FREE char *address = alloc_format("/proc/%d/fd/%d/socket", getpid(), self->lock);
    AUTO_BUFFER hex = {0};
    AUTO_BUFFER text = {0};
    digest_append(&hex, (struct slice){key, sizeof key}, sizeof key);
    jsontree_append_new(&text, json_pack("{s:s, s:s, s:s, s:i, s:i, s:i, s:i, s:i}", "transport",
                                         "ipc", "ip", address, "key", buffer_string(&hex),
                                         "shell_port", 1, "control_port", 2, "stdin_port", 3,
                                         "iopub_port", 4, "hb_port", 5));
    return path_write(path, 0600, buffer_slice(&text), error);
}

static int spawn(struct kernel_manager *self, char **argv, struct error *error)
{
    AUTO_STRLIST env = {0};
    strlist_adopt(&env, alloc_format("JPY_PARENT_PID=%d", getpid()));
    strlist_adopt(&env, alloc_format(PROGRAM_LINK_VARIABLE "=%s", program_link()));
    /* Started from within a notebook, it is still no part of that. */
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "JPY_", strlen("JPY_")) != 0)
            strlist_add(&env, *entry);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot create a pipe");
    AUTO_CLOSE int theirs = ends[1];
    loop_watch(self->loop, &self->log, ends[0], EPOLLIN);
    /* Ctrl-C is for its client to pass on. */
    pid_t pid = spawn_start(&(struct spawn){
        argv, {SPAWN_NULL, SPAWN_NULL, theirs}, POSIX_SPAWN_SETSID, "/proc/self/exe", env.items});
    self->pid = GREATER(pid, 0);
    return pid < 0 ? error_errno(error, "cannot start a kernel") : 0;
}

/* `origin` is a flag for this start alone, or NULL. */
static int start(struct kernel_manager *self, const char *origin, struct error *error)
{
    AUTO_STRLIST argv = {0};
    strlist_extend(&argv, &self->argv);
    if (origin)
        strlist_add(&argv, origin);
    self->ready = self->lost = false;
    if (spawn(self, argv.items, error) < 0)
        return -EIO;
    self->client = client_new(self->loop, self->file, LAUNCH_PATIENCE, &CLIENT_EVENTS, self, error);
    return self->client ? 0 : -EIO;
}

static int launch(struct kernel_manager *self, const struct policy *policy,
                  const struct strlist *flags, const char *origin, struct error *error)
{
    if (make_folder(self, error) < 0)
        return -EIO;
    struct strlist *argv = &self->argv;
    self->file = alloc_format("%s/kernel.json", self->folder);
    STRLIST_ADD(argv, "redoubt", "kernel");
    strlist_adopt(argv, alloc_format("--connection-file=%s", self->file));
    strlist_adopt(argv, alloc_format("--profile=%s", policy_profile_name(policy->profile)));
    if (!policy->session)
        strlist_add(argv, "--transient");
    for (size_t i = 0; i < flags->count; i++)
        strlist_adopt(argv, alloc_format("--%s", flags->items[i]));
    return write_connection(self, self->file, error) < 0 ? -EIO : start(self, origin, error);
}

struct kernel_manager *kernel_manager_launch(struct loop *loop, const struct policy *policy,
                                             const struct strlist *flags, const char *origin,
                                             const struct client_events *events, void *context,
                                             struct error *error)
{
    struct kernel_manager *self = create(loop, events, context);
    if (launch(self, policy, flags, origin, error) == 0)
        return self;
    kernel_manager_free(self);
    return NULL;
}

static char *find_runtime_folder(void)
{
    const char *given = getenv("JUPYTER_RUNTIME_DIR");
    AUTO_FREE char *data = path_jupyter_data();
    return given && *given ? alloc_string(given) : alloc_format("%s/runtime", data ? data : "");
}

struct kernel_manager *kernel_manager_attach(struct loop *loop, const char *file,
                                             const struct client_events *events, void *context,
                                             struct error *error)
{
    AUTO_FREE char *runtime = find_runtime_folder();
    AUTO_FREE char *path = strchr(file, '/') || access(file, F_OK) == 0
                               ? path_expand(file)
                               : alloc_format("%s/%s", runtime, file);
    struct kernel_manager *self = create(loop, events, context);
    if (!(self->client = client_new(loop, path, ATTACH_PATIENCE, &CLIENT_EVENTS, self, error)))
        alloc_free_at(&self);
    return self;
}

struct client *kernel_manager_client(const struct kernel_manager *self)
{
    return self->client;
}

void kernel_manager_end(struct kernel_manager *self)
{
    if (self && self->pid)
        kill(self->pid, SIGTERM);
}

bool kernel_manager_stop(struct kernel_manager *self)
{
    client_free(self->client);
    self->client = NULL;
    kernel_manager_end(self);
    if (self->pid) {
        AUTO_CLOSE int process = pidfd_open(self->pid, 0);
        if (poll(&(struct pollfd){process, POLLIN, 0}, 1, END_PATIENCE_MS) <= 0)
            kill(self->pid, SIGKILL);
        self->wait_status = spawn_wait(self->pid);
    }
    self->pid = 0;
    loop_watch(self->loop, &self->log, self->log.fd, 0);
    alloc_close_at(&self->log.fd);
    return WIFSIGNALED(self->wait_status);
}

int kernel_manager_resume(struct kernel_manager *self, struct error *error)
{
    kernel_manager_stop(self);
    return start(self, "--resume", error);
}

const char *kernel_manager_file(const struct kernel_manager *self)
{
    return self->file;
}

bool kernel_manager_revive(struct kernel_manager *self)
{
    struct error error;
    if (!kernel_manager_stop(self))
        return false;
    if (start(self, NULL, &error) == 0)
        return true;
    log_line("%s", error.text);
    return false;
}

void kernel_manager_free(struct kernel_manager *self)
{
    if (!self)
        return;
    kernel_manager_stop(self);
    if (self->lock >= 0)
        tree_remove(AT_FDCWD, self->folder);
    alloc_close_at(&self->lock);
    buffer_free(&self->early_log);
    strlist_free(&self->argv);
    free(self->file);
    free(self->folder);
    free(self);
}

static uint64_t date_of(const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    return units_nanoseconds(status.st_mtim);
}

static int newest_first(const void *left, const void *right)
{
    uint64_t a = date_of(*(char *const *)left);
    uint64_t b = date_of(*(char *const *)right);
    return (a < b) - (a > b);
}

void kernel_manager_list_files(struct strlist *files)
{
    AUTO_FREE char *runtime = find_runtime_folder();
    AUTO_STRLIST names = path_list(AT_FDCWD, runtime);
    for (size_t i = 0; i < names.count; i++)
        if (fnmatch("kernel-*.json", names.items[i], 0) == 0)
            strlist_adopt(files, alloc_format("%s/%s", runtime, names.items[i]));
    if (files->count)
        qsort(files->items, files->count, sizeof *files->items, newest_first);
}
