#include "sandbox/launcher/launcher_handle.h"

#include "common/frame.h"
#include "sandbox/launcher/launcher.h"

#include "common/os/program.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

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
    char *argv[] = {PROGRAM_NAME, LAUNCHER_COMMAND, (char *)program_link(), NULL};
    int code = posix_spawn(pid, program_link(), &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

int launcher_handle_start(const struct spec *spec, struct launcher_handle *handle,
                          struct error *error)
{
    int control[2] = {-1, -1};
    int stream[2] = {-1, -1};
    bool paired = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) == 0 &&
                  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream) == 0;
    AUTO_CLOSE int its_control = control[1];
    AUTO_CLOSE int its_stream = stream[1];
    *handle = (struct launcher_handle){-1, control[0], stream[0]};
    pid_t pid = -1;
    if (!paired || (errno = spawn_launcher(&pid, its_control, its_stream)) ||
        (handle->launcher = pidfd_open(pid, 0)) < 0) {
        int result = error_errno(error, "cannot start the launcher");
        launcher_handle_cut(handle, false);
        return result;
    }
    alloc_close_at(&its_control); /* or a launcher that has died would not end the write */
    AUTO_BUFFER struct buffer encoded = {0};
    AUTO_BUFFER struct buffer request = {0};
    spec_encode(spec, &encoded);
    frame_append(&request, LAUNCHER_START, 0, buffer_slice(&encoded));
    buffer_write(&request, handle->control);
    return 0;
}

void launcher_handle_cut(struct launcher_handle *handle, bool wait)
{
    alloc_close_at(&handle->stream);
    alloc_close_at(&handle->control);
    if (wait && handle->launcher >= 0) {
        /* One from a pool is not this process's child. */
        siginfo_t ignored;
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){handle->launcher, POLLIN, 0}, 1, -1));
        waitid(P_PIDFD, (id_t)handle->launcher, &ignored, WEXITED | WNOHANG);
    }
    alloc_close_at(&handle->launcher);
}
