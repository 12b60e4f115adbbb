#include "sandbox/launcher/launcher_handle.h"

#include "common/frame.h"
#include "common/os/program.h"
#include "common/os/spawn.h"
#include "sandbox/launcher/launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t spawn_launcher(int control, int stream)
{
    /* Copies above the numbers that they go to, so that placing one cannot overwrite the other. */
    AUTO_CLOSE int high_control = fcntl(control, F_DUPFD_CLOEXEC, LAUNCHER_STREAM_FD + 1);
    AUTO_CLOSE int high_stream = fcntl(stream, F_DUPFD_CLOEXEC, LAUNCHER_STREAM_FD + 1);
    if (high_control < 0 || high_stream < 0)
        return -1;
    char *argv[] = {PROGRAM_NAME, LAUNCHER_COMMAND, (char *)program_link(), NULL};
    /* Clients kill the kernel's whole process group, and the launcher cleans up after that. */
    return spawn_start(&(struct spawn){
        argv,
        {SPAWN_NULL,
         SPAWN_NULL, [LAUNCHER_CONTROL_FD] = high_control, [LAUNCHER_STREAM_FD] = high_stream},
        POSIX_SPAWN_SETSID,
        .program = program_link()});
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
    pid_t pid = paired ? spawn_launcher(its_control, its_stream) : -1;
    if (pid < 0 || (handle->launcher = pidfd_open(pid, 0)) < 0) {
        int result = error_errno(error, "cannot start the launcher");
        launcher_handle_cut(handle, false);
        return result;
    }
    alloc_close_at(&its_control); /* or a launcher that has died would not end the write */
    AUTO_BUFFER encoded = {0};
    AUTO_BUFFER request = {0};
    spec_encode(spec, &encoded);
    frame_append(&request, LAUNCHER_START, 0, buffer_slice(&encoded));
    buffer_write(&request, handle->control);
    return 0;
}

void launcher_handle_cut(struct launcher_handle *self, bool wait)
{
    alloc_close_at(&self->stream);
    alloc_close_at(&self->control);
    if (wait && self->launcher >= 0) {
        /* One from a pool is not this process's child. */
        siginfo_t ignored;
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){self->launcher, POLLIN, 0}, 1, -1));
        waitid(P_PIDFD, (id_t)self->launcher, &ignored, WEXITED | WNOHANG);
    }
    alloc_close_at(&self->launcher);
}
