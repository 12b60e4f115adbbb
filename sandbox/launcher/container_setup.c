#include "sandbox/launcher/container_setup.h"

#include "sandbox/backends/backends.h"
#include "sandbox/backends/runtime_ns.h"
#include "sandbox/control/hints.h"
#include "sandbox/init/init.h"
#include "sandbox/launcher/handles.h"
#include "sandbox/limits/cgroup.h"
#include "sandbox/mounts/rootfs.h"
#include "sandbox/python/embedded.h"
#include "sandbox/seccomp/syscalls.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAMESPACES                                                                                 \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

static int await_launcher(struct container_setup *self, struct error *error)
{
    char go;
    return read(self->launcher, &go, 1) == 1 ? 0 : error_set(error, "the launcher has gone");
}

static int await_limits(struct container_setup *self, struct error *error)
{
    AUTO_FD_PASSING entries = {0};
    AUTO_BUFFER go = {0};
    if (!fd_passing_receive(self->launcher, 1, &go, &entries))
        return error_set(error, "the launcher has gone");
    self->count_processes = slice_equals(buffer_slice(&go), SETUP_GO_AND_COUNT);
    return cgroups_enter(&entries, error);
}

static int name_host(struct container_setup *self, struct error *error)
{
    static const char name[] = SPEC_HOST_NAME;
    (void)self;
    if (sethostname(name, strlen(name)) == 0)
        return 0;
    /* The first use of a capability, and so where AppArmor's restriction shows. */
    error_errno(error, "cannot use the new namespaces");
    return error_advise(error, hints_for_namespaces());
}

static int raise_loopback(struct container_setup *self, struct error *error)
{
    (void)self;
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
        return error_errno(error, "cannot bring up the sandbox's loopback");
    return 0;
}

static int open_log(struct container_setup *self, struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/" RUNTIME_NS_LOG, self->spec->session_dir);
    if ((self->spec->traits & BACKEND_IS_NESTED) &&
        (self->log = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        return error_errno(error, "cannot create %s", path);
    return 0;
}

static int enter_files(struct container_setup *self, struct error *error)
{
    umask(022);
    return rootfs_enter(self->plan, self->spec, &self->ids, error);
}

static int send_handles(struct container_setup *self, struct error *error)
{
    return handles_send(self->launcher, self->spec, self->plan, error);
}

/* After the change of uid, which clears this, and before a wait that proves the launcher alive. */
static int die_with_launcher(struct container_setup *self, struct error *error)
{
    (void)self;
    return prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ? error_errno(error, "cannot follow the launcher")
                                                : 0;
}

static int hide_cgroups(struct container_setup *self, struct error *error)
{
    (void)self;
    return unshare(CLONE_NEWCGROUP) < 0 ? error_errno(error, "cannot create a cgroup namespace")
                                        : 0;
}

static int lower_rlimit(int resource, uint64_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return -1;
    limit.rlim_max = LESSER(value, limit.rlim_max);
    limit.rlim_cur = LESSER(value, limit.rlim_cur);
    return setrlimit(resource, &limit);
}

static int set_rlimits(struct container_setup *self, struct error *error)
{
    const uint64_t *limits = self->spec->limits;
    /* At 1, Linux writes no core file and starts no core handler on the host either. */
    if (lower_rlimit(RLIMIT_CORE, 1) < 0 ||
        (limits[LIMIT_FILE_SIZE] && lower_rlimit(RLIMIT_FSIZE, limits[LIMIT_FILE_SIZE]) < 0) ||
        (self->count_processes && limits[LIMIT_PIDS] &&
         lower_rlimit(RLIMIT_NPROC, limits[LIMIT_PIDS]) < 0))
        return error_errno(error, "cannot set resource limits");
    return 0;
}

static int drop_capabilities(struct container_setup *self, struct error *error)
{
    (void)self;
    const int root_is_ordinary = SECBIT_NOROOT | SECBIT_NOROOT_LOCKED;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    int result = prctl(PR_SET_SECUREBITS, root_is_ordinary);
    for (int number = 0; result == 0 && prctl(PR_CAPBSET_READ, number) >= 0; number++)
        result = prctl(PR_CAPBSET_DROP, number);
    if (result < 0 || syscall(SYS_capset, &header, none) < 0)
        return error_errno(error, "cannot drop capabilities");
    return 0;
}

static int keep_only_stream(struct container_setup *self, struct error *error)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int result = null;
    for (int fd = STDIN_FILENO; result >= 0 && fd <= STDERR_FILENO; fd++)
        result = dup2(null, fd);
    if (result < 0 || dup2(self->stream, INIT_STREAM_FD) < 0 ||
        close_range(INIT_STREAM_FD + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return error_errno(error, "cannot close the host's descriptors");
    return 0;
}

static int refuse_set_id(struct container_setup *self, struct error *error)
{
    /*
     * What cells write in such a folder belongs to its owner, and the host honours the bits. Users
     * other than root keep set-group-ID, which copying a folder that a group shares needs.
     */
    return mount_plan_has_writable(self->plan) ? syscalls_refuse_set_id(self->ids.privileged, error)
                                               : 0;
}

static int restrict_syscalls(struct container_setup *self, struct error *error)
{
    return refuse_set_id(self, error) < 0 ? -EIO : syscalls_restrict(self->spec->gpu, error);
}

static int run_init(struct container_setup *self, struct error *error)
{
    AUTO_STRLIST argv = {0};
    umask((mode_t)self->spec->umask);
    strlist_add(&argv, EMBEDDED_INIT);
    if (self->broker)
        strlist_add(&argv, INIT_BROKERED);
    if (self->spec->traits & BACKEND_IS_NESTED)
        strlist_add(&argv, INIT_REAPER);
    else
        strlist_extend(&argv, &self->spec->command);
    execve(self->broker ? self->broker->init : argv.items[0], argv.items, self->spec->env.items);
    return error_errno(error, "cannot run init");
}

static int run_runtime(struct container_setup *self, struct error *error)
{
    const struct backend *backend = BACKENDS[self->spec->backend];
    clearenv();
    setenv("PATH", "/usr/local/bin:/usr/bin:/usr/sbin:/bin", true);
    for (const char *const *name = (const char *[]){"HOME", "XDG_RUNTIME_DIR", "TMPDIR", NULL};
         *name; name++)
        setenv(*name, RUNTIME_NS_FOLDER, true);
    AUTO_STRLIST init = {0};
    AUTO_STRLIST argv = {0};
    STRLIST_ADD(&init, EMBEDDED_INIT, INIT_NESTED);
    strlist_extend(&init, &self->spec->command);
    if (runtime_ns_enter(error) < 0 ||
        backend->list_command(self->spec, self->plan, &init, &argv, error) < 0 ||
        (!(backend->traits & BACKEND_MOUNTS) && drop_capabilities(self, error) < 0) ||
        keep_only_stream(self, error) < 0 || refuse_set_id(self, error) < 0)
        return -EIO;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && chdir("/") == 0 &&
        ((backend->traits & BACKEND_HAS_CONSOLE) || dup2(INIT_STREAM_FD, STDIN_FILENO) >= 0) &&
        dup2(self->log, STDOUT_FILENO) >= 0 && dup2(self->log, STDERR_FILENO) >= 0)
        execv(argv.items[0], argv.items);
    return error_errno(error, "cannot run %s", argv.items[0]);
}

/* Returns in the child only with an error. */
static int start_runtime(struct container_setup *self, struct error *error)
{
    if (!(self->spec->traits & BACKEND_IS_NESTED))
        return 0;
    pid_t pid = mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0 ? -1 : fork();
    if (pid < 0)
        return error_errno(error, "cannot start the runtime");
    return pid ? 0 : run_runtime(self, error);
}

/* Returns only in the child that is to become init. */
static int start_broker(struct container_setup *self, struct error *error)
{
    self->broker->options.counts_processes = self->count_processes;
    self->count_processes = false;
    return broker_start(&self->broker->options, (int[]){self->launcher, self->stream}, error);
}

typedef int setup_step(struct container_setup *, struct error *);

static setup_step *const STEPS_WITH_BROKER[] = {
    await_launcher,   await_limits,      start_broker, set_rlimits,
    keep_only_stream, restrict_syscalls, run_init,     NULL,
};

static setup_step *const STEPS[] = {
    await_launcher, /* for the ids */
    name_host,         raise_loopback,   open_log,          enter_files, send_handles,
    die_with_launcher, await_limits,     hide_cgroups,      set_rlimits, start_runtime,
    drop_capabilities, keep_only_stream, restrict_syscalls, run_init,    NULL,
};

pid_t container_setup_start(struct container_setup *self, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot create a socket pair");
    pid_t pid = self->broker ? fork() : (pid_t)syscall(SYS_clone, NAMESPACES | SIGCHLD, 0, 0, 0, 0);
    if (pid < 0 && self->broker)
        return error_errno(error, "cannot start the broker");
    if (pid < 0) {
        error_errno(error, "cannot create namespaces");
        return error_advise(error, hints_for_namespaces());
    }
    close(ends[pid == 0]);
    self->launcher = ends[pid != 0];
    if (pid > 0)
        return pid;
    for (setup_step *const *step = self->broker ? STEPS_WITH_BROKER : STEPS;
         *step && (*step)(self, error) == 0; step++)
        continue;
    send(self->launcher, error->text, strlen(error->text), MSG_NOSIGNAL);
    /* To close it with a byte unread would reset it, and the launcher would miss the text. */
    shutdown(self->launcher, SHUT_WR);
    while (await_launcher(self, error) == 0)
        continue;
    _exit(EXIT_FAILURE);
}
