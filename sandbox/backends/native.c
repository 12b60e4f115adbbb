/* The native back end: Linux namespaces, seccomp and cgroups, set up by the launcher. */
#include "common/link.h"
#include "sandbox/backend.h"
#include "sandbox/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct native {
    pid_t launcher;
    struct link control;
    const struct backend_events *events;
    void *context;
};

static void on_report(void *context, const struct frame *frame)
{
    struct native *self = context;
    struct outcome outcome = {0};
    if (frame->type == LAUNCHER_WARNING)
        self->events->warning(self->context, frame->payload);
    else if (frame->type == LAUNCHER_FAILURE)
        self->events->failure(self->context, frame->payload);
    else if (frame->type == LAUNCHER_STEP_TAKEN)
        self->events->step_taken(self->context, (enum sandbox_step)frame->request);
    else if (outcome_decode(&outcome, frame->payload))
        self->events->outcome(self->context, &outcome);
    outcome_free(&outcome);
}

static void on_launcher_gone(void *context, int code)
{
    struct native *self = context;
    (void)code;
    self->events->ended(self->context);
}

static int spawn_launcher(pid_t *pid, int control, int stream)
{
    /* Copies above the numbers that they go to, so that placing one cannot overwrite the other. */
    AUTO_CLOSE int high_control = fcntl(control, F_DUPFD_CLOEXEC, LAUNCHER_STREAM_FD + 1);
    AUTO_CLOSE int high_stream = fcntl(stream, F_DUPFD_CLOEXEC, LAUNCHER_STREAM_FD + 1);
    if (high_control < 0 || high_stream < 0)
        return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, high_control, LAUNCHER_CONTROL_FD);
    posix_spawn_file_actions_adddup2(&actions, high_stream, LAUNCHER_STREAM_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, LAUNCHER_STREAM_FD + 1);
    /* Clients kill the kernel's whole process group, and the launcher cleans up after that. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    char *argv[] = {"redoubt", LAUNCHER_COMMAND, NULL};
    int code = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static void *native_start(struct loop *loop, const struct spec *spec, int stream,
                          const struct backend_events *events, void *context, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(error, "cannot create a socket pair");
        return NULL;
    }
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t pid = -1;
    errno = spawn_launcher(&pid, theirs, stream);
    if (errno) {
        error_errno(error, "cannot start the launcher");
        return NULL;
    }
    struct native *self = alloc_zeroed(sizeof *self);
    *self = (struct native){
        .launcher = pid,
        .control = {.on_frame = on_report, .on_end = on_launcher_gone, .context = self},
        .events = events,
        .context = context,
    };
    AUTO_BUFFER struct buffer encoded = {0};
    spec_encode(spec, &encoded);
    link_open(&self->control, loop, take_fd(&ours));
    link_send(&self->control, LAUNCHER_START, 0, buffer_slice(&encoded));
    return self;
}

static void native_take_step(void *instance, enum sandbox_step step)
{
    struct native *self = instance;
    link_send(&self->control, LAUNCHER_STEP, step, SLICE(""));
}

static void native_end(void *instance, bool publish)
{
    struct native *self = instance;
    link_send(&self->control, LAUNCHER_END, publish, SLICE(""));
}

static void native_free(void *instance)
{
    struct native *self = instance;
    link_free(&self->control);
    TEMP_FAILURE_RETRY(waitpid(self->launcher, NULL, 0));
    free(self);
}

const struct backend BACKEND_NATIVE = {native_start, native_take_step, native_end, native_free};
