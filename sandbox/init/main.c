/*
 * Process 1 of a sandbox. It exists because the interpreter cannot be relied on to speak: it may
 * hold the GIL, fork or crash. init starts it, relays its output and the kernel's requests, sends
 * it signals, reaps orphans, and says how it died. It stays for as long as the interpreter or one
 * of its forks does. When init exits, Linux ends all that is left.
 */
#include "sandbox/init/forks.h"
#include "sandbox/init/guest.h"
#include "sandbox/init/guest_limits.h"
#include "sandbox/init/init.h"
#include "sandbox/init/output_mux.h"
#include "sandbox/init/reaper.h"
#include "sandbox/init/write_limit.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_SIZE (256 * KIB)
#define CRASH_REPORT_SIZE (64 * KIB)
/* With this much unsent, init stops reading, and the interpreter waits for the kernel. */
#define BACKLOG_SIZE (1 * MIB)
/* Not every process that is killed is init's own child, whose end it would hear of. */
#define SWEEP_MILLISECONDS 5

struct relay {
    struct child child;
    struct output_mux mux;
    struct forks forks;
    int signals;
    bool feeding; /* the kernel waits to hear that the input has been taken */
    struct buffer from_kernel, to_kernel, requests, answers, debug;
};

static _Noreturn void send_rest_and_exit(struct relay *relay)
{
    fcntl(INIT_STREAM_FD, F_SETFL, 0);
    buffer_write(&relay->to_kernel, INIT_STREAM_FD);
    _exit(EXIT_SUCCESS);
}

static void gather(struct relay *relay)
{
    guest_limits_tell(&relay->to_kernel);
    if (output_mux_gather(&relay->mux, &relay->child, &relay->to_kernel) == 0)
        return;
    /* The kernel decides what garbage means, so pass it on as a frame of no known type. */
    frame_append(&relay->to_kernel, 0, 0, SLICE(""));
    send_rest_and_exit(relay);
}

static void on_process(void *context, enum record_kind kind, uint32_t pid)
{
    struct relay *relay = context;
    if (kind == RECORD_FORK) {
        forks_add(&relay->forks, pid, &relay->to_kernel);
    } else if (!relay->child.pid && pid > 1 && pid <= INT32_MAX) {
        relay->child.pid = (pid_t)pid;
        frame_append(&relay->to_kernel, FRAME_WOKEN, 0, SLICE(""));
    }
}

static void read_signals(struct relay *relay)
{
    struct signalfd_siginfo signal;
    while (read(relay->signals, &signal, sizeof signal) > 0) {
        if (signal.ssi_signo == SIGALRM)
            forks_resume(&relay->forks);
        write_limit_obey((int)signal.ssi_signo, (pid_t)signal.ssi_pid);
    }
}

/* Returns true if the interpreter was among them. */
static bool reap_children(struct relay *relay, int *its_status)
{
    bool found = false;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        forks_forget(&relay->forks, (uint32_t)pid, &relay->to_kernel);
        if (pid == relay->child.pid) {
            *its_status = status;
            found = true;
        }
    }
    return found;
}

/* Waits for their end, so that no write of theirs comes after the report. */
static void end_all_but_forks(struct relay *relay)
{
    int status;
    while (forks_kill_others(&relay->forks)) {
        poll(&(struct pollfd){relay->signals, POLLIN, 0}, 1, SWEEP_MILLISECONDS);
        read_signals(relay);
        reap_children(relay, &status);
    }
}

static void report_exit(struct relay *relay, int status)
{
    kill(relay->forks.all, SIGSTOP); /* the rest must not run on while output waits to be read */
    gather(relay);                   /* which may tell of a fork */
    if (relay->forks.count)
        end_all_but_forks(relay);
    else
        kill(relay->forks.all, SIGKILL);
    forks_pause(&relay->forks);
    gather(relay);
    output_mux_reset(&relay->mux, &relay->child, &relay->to_kernel);
    relay->child.pid = 0;
    AUTO_BUFFER report = {0};
    buffer_append_u32(&report, (uint32_t)status);
    buffer_read(&report, relay->child.fds[CHILD_CRASH], CRASH_REPORT_SIZE);
    frame_append(&relay->to_kernel, FRAME_EXITED, 0, buffer_slice(&report));
}

static void take_signals(struct relay *relay)
{
    int status;
    read_signals(relay);
    if (reap_children(relay, &status))
        report_exit(relay, status);
    if (!relay->child.pid && !relay->forks.count)
        send_rest_and_exit(relay);
}

static void flush_to_child(struct relay *relay)
{
    if (buffer_write(&relay->requests, relay->child.fds[CHILD_REQUESTS]) < 0)
        buffer_clear(&relay->requests);
    if (buffer_write(&relay->debug, relay->child.fds[CHILD_DEBUG]) < 0)
        buffer_clear(&relay->debug);
    if (buffer_write(&relay->answers, relay->child.fds[CHILD_ANSWERS]) < 0) {
        buffer_clear(&relay->answers);
    } else if (relay->feeding && !buffer_size(&relay->answers)) {
        frame_append(&relay->to_kernel, FRAME_INPUT_TAKEN, 0, SLICE(""));
        relay->feeding = false;
    }
}

/* One that does not has none to act on, and is left in its system call. */
static bool catches_interrupts(pid_t pid)
{
    static const char field[] = "\nSigCgt:";
    AUTO_FREE char *path = alloc_format("/proc/%d/status", pid);
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER status = {0};
    buffer_read(&status, file, 16 * KIB);
    const char *mask = strstr(buffer_string(&status), field);
    return mask && strtoull(mask + strlen(field), NULL, 16) & (1U << (SIGINT - 1));
}

static void obey(struct relay *relay, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_INTERRUPT:
        if (relay->child.pid)
            kill(-relay->child.pid, SIGINT);
        break;
    case FRAME_NUDGE:
        if (relay->child.pid && catches_interrupts(relay->child.pid))
            kill(relay->child.pid, SIGURG);
        break;
    case FRAME_STOP:
        if (relay->child.pid)
            kill(relay->child.pid, SIGKILL);
        break;
    case FRAME_DROP:
        forks_signal(&relay->forks, frame->request, SIGKILL);
        break;
    case FRAME_WAKE:
        buffer_clear(&relay->requests);
        buffer_clear(&relay->answers);
        forks_signal(&relay->forks, frame->request, INIT_WAKE_FORK);
        forks_signal(&relay->forks, frame->request, SIGCONT);
        break;
    case FRAME_RETURN:
        if (frame->request) {
            frame_append(&relay->requests, frame->type, frame->request, frame->payload);
            break;
        }
        buffer_append(&relay->answers, frame->payload);
        buffer_append(&relay->answers, SLICE("\n"));
        break;
    case FRAME_DEBUG:
        buffer_append(&relay->debug, frame->payload);
        break;
    case FRAME_INPUT:
        buffer_append(&relay->answers, frame->payload);
        relay->feeding = frame->payload.size > 0;
        if (!relay->feeding)
            alloc_close_at(&relay->child.fds[CHILD_ANSWERS]);
        break;
    case FRAME_FINISH:
        alloc_close_at(&relay->child.fds[CHILD_REQUESTS]);
        break;
    default:
        frame_append(&relay->requests, frame->type, frame->request, frame->payload);
    }
    flush_to_child(relay);
}

static void read_kernel(struct relay *relay)
{
    ssize_t count = buffer_read(&relay->from_kernel, INIT_STREAM_FD, READ_SIZE);
    if (count <= 0 && count != -EAGAIN)
        _exit(EXIT_SUCCESS);
    struct slice bytes = buffer_slice(&relay->from_kernel);
    for (struct frame frame; frame_take(&bytes, &frame) > 0;)
        obey(relay, &frame);
    buffer_consume(&relay->from_kernel, buffer_size(&relay->from_kernel) - bytes.size);
}

static int only_if(bool wanted, int fd)
{
    return wanted ? fd : -1;
}

static void take_turn(struct relay *relay)
{
    enum { KERNEL, SIGNALS, RECORDS, TEXT };
    const int *child = relay->child.fds;
    size_t unsent = buffer_size(&relay->to_kernel);
    struct pollfd fds[] = {
        [KERNEL] = {INIT_STREAM_FD, unsent ? POLLIN | POLLOUT : POLLIN, 0},
        [SIGNALS] = {relay->signals, POLLIN, 0},
        [RECORDS] = {only_if(unsent < BACKLOG_SIZE, child[CHILD_RECORDS]), POLLIN, 0},
        [TEXT] = {only_if(unsent < BACKLOG_SIZE, child[CHILD_PENDING]), POLLIN, 0},
        {only_if(buffer_size(&relay->requests), child[CHILD_REQUESTS]), POLLOUT, 0},
        {only_if(buffer_size(&relay->answers), child[CHILD_ANSWERS]), POLLOUT, 0},
        {only_if(buffer_size(&relay->debug), child[CHILD_DEBUG]), POLLOUT, 0},
    };
    bool looks = relay->mux.runs.shm.is_open && unsent < BACKLOG_SIZE;
    if (poll(fds, COUNT_OF(fds), looks ? STDOUT_SHM_MILLISECONDS : -1) < 0)
        return;
    if (fds[KERNEL].revents & ~POLLOUT)
        read_kernel(relay);
    if (fds[RECORDS].revents || fds[TEXT].revents || looks)
        gather(relay);
    if (fds[SIGNALS].revents)
        take_signals(relay);
    flush_to_child(relay);
    buffer_write(&relay->to_kernel, INIT_STREAM_FD);
}

/* Some runtimes pass on only the standard descriptors. */
static void find_stream(void)
{
    if (fcntl(INIT_STREAM_FD, F_GETFD) >= 0 || dup2(STDIN_FILENO, INIT_STREAM_FD) < 0)
        return;
    AUTO_CLOSE int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
}

static bool load_filter(void)
{
    static struct sock_filter steps[BPF_MAXINSNS];
    AUTO_CLOSE int file = open(INIT_FILTER_FILE, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(file, steps, sizeof steps);
    struct sock_fprog program = {(unsigned short)((size_t)size / sizeof *steps), steps};
    return size > 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static bool take_flag(char ***argv, const char *flag)
{
    bool found = **argv && !strcmp(**argv, flag);
    *argv += found;
    return found;
}

#ifdef __SANITIZE_ADDRESS__
/* The overlay library is preloaded into init too, where a sanitizer's would have to come first. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
#endif

int main(int argc, char **argv)
{
    static struct relay relay;
    if (argc > 1 && !strcmp(argv[1], INIT_GUEST))
        argv = guest_enter(&argc);
    /* The interpreter has the same uid. This keeps it out of init's memory and descriptors. */
    prctl(PR_SET_DUMPABLE, 0);
    find_stream();
    fcntl(INIT_STREAM_FD, F_SETFD, FD_CLOEXEC);
    fcntl(INIT_STREAM_FD, F_SETFL, O_NONBLOCK);

    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    argv += argc > 0;
    if (take_flag(&argv, INIT_REAPER)) {
        reaper_run();
        return EXIT_SUCCESS;
    }
    if (take_flag(&argv, INIT_FILTER) && !load_filter())
        return EXIT_FAILURE;
    relay.forks.all = take_flag(&argv, INIT_BROKERED) ? INIT_ALL_OF_BROKER : -1;
    if (take_flag(&argv, INIT_NESTED))
        frame_append(&relay.to_kernel, FRAME_BOOTED, 0, SLICE(""));
    relay.signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    relay.mux.listener = (struct record_listener){on_process, &relay};
    relay.child.with_dumps = take_flag(&argv, INIT_WITH_DUMPS);
    relay.child.warm = take_flag(&argv, INIT_PLAIN_AND_WARM);
    relay.child.plain = relay.child.warm || take_flag(&argv, INIT_PLAIN);
    relay.child.with_dumps |= !relay.child.plain;
    int shm = !relay.child.with_dumps ? -1 : stdout_shm_create(&relay.mux.runs.shm);
    if (!*argv || relay.signals < 0 || child_start(&relay.child, shm, argv) < 0)
        return EXIT_FAILURE;
    alloc_close_at(&shm);
    for (;;)
        take_turn(&relay);
}
