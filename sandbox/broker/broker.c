#include "sandbox/broker/broker.h"

#include "common/frame.h"
#include "common/os/descendants.h"
#include "common/os/fd_passing.h"
#include "common/os/path.h"
#include "sandbox/broker/confinement.h"
#include "sandbox/broker/file_calls.h"
#include "sandbox/broker/listing.h"
#include "sandbox/broker/process_calls.h"
#include "sandbox/broker/socket_calls.h"
#include "sandbox/init/init.h"
#include "sandbox/network/loopback.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

const struct field BROKER_TABLE_FIELDS[] = {{FIELD_LIST, 0}, {FIELD_END, 0}};

struct broker {
    const struct broker_options *options;
    struct view view;
    struct socket_calls sockets;
    struct buffer received;
};

static void serve_call(struct broker *self, int listener)
{
    struct notification call;
    struct lookup lookup = {&self->view, &call};
    long result = -ENOSYS;
    if (!notification_receive(listener, &call))
        return;
    if (!file_calls_serve(&lookup, &result) &&
        !socket_calls_serve(&self->sockets, &lookup, &result))
        process_calls_serve(&call, self->view.init, self->options->spec->asked[LIMIT_PIDS],
                            &result);
    notification_answer(&call, result);
}

/* These two return whether to go on. */
static bool take_table(struct broker *self, int channel)
{
    AUTO_STRLIST table = {0};
    struct error error = {""};
    struct frame frame;
    if (buffer_read(&self->received, channel, MIB) <= 0)
        return false;
    struct slice bytes = buffer_slice(&self->received);
    if (frame_take(&bytes, &frame) <= 0)
        return true;
    bool is_loaded = fields_decode(BROKER_TABLE_FIELDS, &table, frame.payload) &&
                     view_load(&self->view, &table, &error) == 0;
    buffer_clear(&self->received);
    send(channel, is_loaded ? "" : error.text, is_loaded ? 1 : strlen(error.text), MSG_NOSIGNAL);
    return is_loaded;
}

static bool take_signal(const struct broker *self, int signals)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal)
        return false;
    int number = (int)signal.ssi_signo;
    /* With the pid 0, which init takes for one from outside. */
    if ((number == INIT_STOP_WRITES || number == INIT_ALLOW_WRITES) &&
        (pid_t)signal.ssi_pid == getppid())
        syscall(SYS_rt_sigqueueinfo, self->view.init, number,
                &(siginfo_t){.si_signo = number, .si_code = SI_QUEUE});
    return waitpid(self->view.init, NULL, WNOHANG) == 0;
}

static _Noreturn void run(struct broker *self, int to_init)
{
    const int *channels = self->options->channels;
    AUTO_FD_PASSING passed = {0};
    AUTO_BUFFER byte = {0};
    sigset_t all;
    sigfillset(&all);
    enum { CALLS, SIGNALS, TABLES, LOOPBACK };
    struct pollfd fds[] = {
        [CALLS] = {fd_passing_receive(to_init, 1, &byte, &passed) ? passed.fds[0] : -1, POLLIN, 0},
        [SIGNALS] = {signalfd(-1, &all, SFD_CLOEXEC), POLLIN, 0},
        [TABLES] = {channels[BROKER_TABLES], POLLIN, 0},
        [LOOPBACK] = {channels[BROKER_LOOPBACK], POLLIN, 0},
    };
    umask(0);
    while (poll(fds, COUNT_OF(fds), -1) > 0) {
        if (fds[CALLS].revents & POLLIN)
            serve_call(self, fds[CALLS].fd);
        else if (fds[CALLS].revents)
            fds[CALLS].fd = -1;
        if (fds[LOOPBACK].revents &&
            !loopback_serve(fds[LOOPBACK].fd, servers_connect, &self->sockets.servers))
            fds[LOOPBACK].fd = -1;
        if ((fds[SIGNALS].revents && !take_signal(self, fds[SIGNALS].fd)) ||
            (fds[TABLES].revents && !take_table(self, fds[TABLES].fd)))
            break;
    }
    descendants_end();
    _exit(EXIT_SUCCESS);
}

/* Those of the launcher reach the user's real files, and hold its locks. */
static void close_others(const struct broker_options *options, const int for_init[2])
{
    AUTO_STRLIST fds = path_list(AT_FDCWD, "/proc/self/fd");
    for (size_t i = 0; i < fds.count; i++) {
        int fd = (int)strtol(fds.items[i], NULL, 10);
        bool stays = fd <= STDERR_FILENO || fd == for_init[0] || fd == for_init[1];
        for (size_t j = 0; j < BROKER_CHANNEL_COUNT; j++)
            stays |= fd == options->channels[j];
        /* That number stays taken until the stream moves there. */
        if (!stays && (fd != INIT_STREAM_FD || dup2(STDIN_FILENO, fd) < 0))
            close(fd);
    }
}

static int enter_folder(const struct view *view, const char *path, struct error *error)
{
    struct lookup lookup = {view, &(struct notification){.thread = getpid()}};
    AUTO_NODE(node);
    int result = lookup_plain(&lookup, path, &node);
    AUTO_CLOSE int folder = result < 0 ? result : listing_open(&lookup, &node);
    errno = folder < 0 ? -folder : 0;
    return folder < 0 || fchdir(folder) < 0 ? error_errno(error, "cannot enter %s", path) : 0;
}

static int confine_init(const struct broker *self, scmp_filter_ctx filter, int to_broker,
                        struct error *error)
{
    if (setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return error_errno(error, "cannot start init");
    if (confinement_of_sandbox(&self->view, error) < 0)
        return -EIO;
    AUTO_CLOSE int listener = notification_listen(filter);
    if (listener < 0 ||
        fd_passing_send(to_broker, SLICE("."), &(struct fd_passing){{listener}, 1}) < 0)
        return error_errno(error, "cannot have system calls brought to the broker");
    return 0;
}

int broker_start(const struct broker_options *options, const int for_init[2], struct error *error)
{
    static struct broker self;
    const struct spec *spec = options->spec;
    self = (struct broker){
        options,
        .sockets = {&spec->hosts, options->proxy_port, options->channels[BROKER_DNS], {0}}};
    close_others(options, for_init);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter || file_calls_trap(filter) < 0 || socket_calls_trap(filter) < 0 ||
        process_calls_trap(filter, options->counts_processes && spec->asked[LIMIT_PIDS]) < 0 ||
        confinement_refuse_rest(filter) < 0)
        return error_set(error, "cannot make the broker's seccomp filter");
    if (view_open(&self.view, spec->session_dir, error) < 0 ||
        view_load(&self.view, &options->table, error) < 0 ||
        enter_folder(&self.view, spec->folder, error) < 0 ||
        confinement_of_broker(&self.view, error) < 0)
        return -EIO;
    int ends[2];
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        (self.view.init = fork()) < 0)
        return error_errno(error, "cannot start init");
    close(ends[!self.view.init]);
    if (!self.view.init) {
        AUTO_CLOSE int to_broker = ends[0];
        return confine_init(&self, filter, to_broker, error);
    }
    close(for_init[0]);
    close(for_init[1]);
    run(&self, ends[1]);
}
