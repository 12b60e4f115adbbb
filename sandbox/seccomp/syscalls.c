#include "sandbox/seccomp/syscalls.h"

#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/sockios.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

/*
 * Whatever is not listed fails with ENOSYS, which libraries take as an old kernel and work around.
 * That covers mounts, namespaces, ptrace, keyrings, BPF, perf, userfaultfd, modules and io_uring,
 * and clone3, whose flags a filter cannot see. A name that this machine lacks is passed over.
 *
 * A plain allow cancels every condition on the same call, so no call is in two of these tables. One
 * that takes a path, a pid or an address also needs a row in sandbox/broker.
 */
static const char ALLOWED[] =
    /* Descriptors. */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close "
    "close_range dup dup2 dup3 fcntl flock pipe pipe2 sendfile splice tee copy_file_range "
    "fsync fdatasync sync_file_range fadvise64 readahead memfd_create "
    /* Files. */
    "open openat openat2 creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat "
    "faccessat2 getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir rename renameat "
    "renameat2 link linkat symlink symlinkat readlink readlinkat unlink unlinkat truncate "
    "ftruncate chmod fchmod fchmodat chown fchown lchown fchownat umask utime utimes "
    "utimensat futimesat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr "
    "lsetxattr fsetxattr removexattr lremovexattr fremovexattr "
    "mknod mknodat " /* for FIFOs; devices need a capability */
    /* Waiting. */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    "epoll_pwait2 eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime "
    "timerfd_gettime inotify_init inotify_init1 inotify_add_watch inotify_rm_watch futex "
    "futex_waitv set_robust_list nanosleep clock_nanosleep pause restart_syscall "
    /* Memory. OpenBLAS and OpenMP place their buffers with the last three. */
    "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
    "munlockall membarrier pkey_alloc pkey_free pkey_mprotect mbind get_mempolicy set_mempolicy "
    /* Processes. */
    "fork vfork execve execveat exit exit_group wait4 waitid pidfd_open pidfd_send_signal getpid "
    "getppid gettid getpgid getpgrp setpgid getsid setsid set_tid_address rseq arch_prctl prctl "
    "getrlimit setrlimit prlimit64 getrusage times getpriority setpriority ioprio_get "
    "sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
    "sched_getscheduler sched_setscheduler sched_getattr sched_get_priority_max "
    "sched_get_priority_min sched_rr_get_interval getcpu "
    "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self " /* only narrow */
    /* Ids. Only one of each is mapped, so there is none to change to. */
    "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid "
    "setresuid setresgid setfsuid setfsgid capget "
    /* Signals and time. */
    "kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend "
    "rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack alarm getitimer setitimer "
    "timer_create timer_settime timer_gettime timer_getoverrun timer_delete time gettimeofday "
    "clock_gettime clock_getres "
    /* Sockets. asyncio and multiprocessing need them; the namespace is what cuts the network. */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
    "sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg "
    /* System V and POSIX IPC, within the sandbox's own namespace. */
    "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl "
    "mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr "
    /* The machine. */
    "uname sysinfo getrandom";

/* Not TIOCSTI, TIOCLINUX or TIOCSETD, and none of the requests that are a file system's own. */
static const uint32_t IOCTLS[] = {
    FIONREAD,
    FIONBIO,
    FIOCLEX,
    FIONCLEX,
    FIOASYNC,
    /* `!command` runs on a pseudo-terminal. */
    TCGETS,
    TCSETS,
    TCSETSW,
    TCSETSF,
    TCGETS2,
    TCSETS2,
    TCSETSW2,
    TCSETSF2,
    TCFLSH,
    TCSBRK,
    TCXONC,
    TIOCGWINSZ,
    TIOCSWINSZ,
    TIOCGPGRP,
    TIOCSPGRP,
    TIOCGSID,
    TIOCSCTTY,
    TIOCNOTTY,
    TIOCOUTQ,
    TIOCGPTN,
    TIOCSPTLCK,
    TIOCGPTPEER,
    /* Listing network interfaces. */
    SIOCGIFCONF,
    SIOCGIFNAME,
    SIOCGIFINDEX,
    SIOCGIFFLAGS,
    SIOCGIFADDR,
    SIOCGIFNETMASK,
    SIOCGIFHWADDR,
    SIOCGIFMTU,
    /* cp and shutil try this first. */
    FICLONE,
};

/* Others, such as AF_VSOCK, are not confined by a network namespace. */
static const uint32_t SOCKET_FAMILIES[] = {AF_UNIX, AF_INET, AF_INET6};

#define NEW_NAMESPACES                                                                             \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)

/* The kernel reads 32 bits of these arguments, and a filter compares 64. */
#define INT_IS(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)

static int allow_plain(scmp_filter_ctx filter)
{
    AUTO_FREE char *names = alloc_string(ALLOWED);
    int result = 0;
    for (char *rest = names, *name; result == 0 && (name = strsep(&rest, " "));) {
        int number = seccomp_syscall_resolve_name(name);
        if (number >= 0)
            result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    return result;
}

static int allow_conditional(scmp_filter_ctx filter)
{
    int result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                                  SCMP_A0(SCMP_CMP_MASKED_EQ, NEW_NAMESPACES, 0));
    for (size_t i = 0; result == 0 && i < COUNT_OF(IOCTLS); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1, INT_IS(1, IOCTLS[i]));
    /* As for an interface that has no such facts, which is what psutil can cope with. */
    if (result == 0)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(ioctl), 1,
                                  INT_IS(1, SIOCETHTOOL));
    for (size_t i = 0; result == 0 && i < COUNT_OF(SOCKET_FAMILIES); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
                                  INT_IS(0, SOCKET_FAMILIES[i]));
    /* getaddrinfo and getifaddrs ask for the machine's addresses this way. */
    if (result == 0)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2,
                                  INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_ROUTE));
    if (result == 0)
        result =
            seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 1, INT_IS(0, AF_UNIX));
    /* Reserving space fills a disk faster than --disk can see. The C library then writes instead.
     */
    if (result == 0)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(fallocate), 1,
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, FALLOC_FL_PUNCH_HOLE, 0));
    if (result == 0)
        result = seccomp_rule_add(
            filter, SCMP_ACT_ALLOW, SCMP_SYS(fallocate), 1,
            SCMP_A1(SCMP_CMP_MASKED_EQ, FALLOC_FL_PUNCH_HOLE, FALLOC_FL_PUNCH_HOLE));
    return result;
}

/* Each call that gives a file its mode, and which arguments hold that and the open flags. */
static const struct {
    int call;
    unsigned mode, flags; /* no call has its flags first, so 0 is none */
} MODE_SETTERS[] = {
    {SCMP_SYS(chmod), 1, 0}, {SCMP_SYS(fchmod), 1, 0},  {SCMP_SYS(fchmodat), 2, 0},
    {SCMP_SYS(mknod), 1, 0}, {SCMP_SYS(mknodat), 2, 0}, {SCMP_SYS(creat), 1, 0},
    {SCMP_SYS(open), 2, 1},  {SCMP_SYS(openat), 3, 2},
};

#define HAS_BITS(index, bits) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, bits, bits)

static int refuse_mode_bit(scmp_filter_ctx filter, mode_t bit)
{
    static const unsigned creating[] = {O_CREAT, O_TMPFILE};
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(MODE_SETTERS); i++) {
        unsigned flags = MODE_SETTERS[i].flags;
        for (size_t j = 0; result == 0 && j < (flags ? COUNT_OF(creating) : 1); j++) {
            struct scmp_arg_cmp tests[] = {HAS_BITS(MODE_SETTERS[i].mode, bit),
                                           HAS_BITS(flags, creating[j])};
            result = seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), MODE_SETTERS[i].call,
                                            flags ? 2 : 1, tests);
        }
    }
    return result;
}

/* Takes over `filter`. `result` is that of filling it. Unless `file` is -1, it only goes there. */
static int load(scmp_filter_ctx filter, int result, int file, struct error *error)
{
    if (result == 0)
        result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    if (result == 0)
        result = file < 0 ? seccomp_load(filter) : seccomp_export_bpf(filter, file);
    seccomp_release(filter);
    errno = -result;
    return result < 0 ? error_errno(error, "cannot load the seccomp filter") : 0;
}

int syscalls_refuse_set_id(bool group_too, struct error *error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    /* Its mode is in memory, which a filter cannot see. */
    int result =
        filter ? seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2), 0) : -ENOMEM;
    if (result == 0)
        result = refuse_mode_bit(filter, S_ISUID);
    if (result == 0 && group_too)
        result = refuse_mode_bit(filter, S_ISGID);
    return load(filter, result, -1, error);
}

int syscalls_allow_only_writing(int fd, struct error *error)
{
    /* The sanitizers ask sigaltstack before any exit. */
    static const int calls[] = {SCMP_SYS(sigaltstack), SCMP_SYS(brk),      SCMP_SYS(munmap),
                                SCMP_SYS(mremap),      SCMP_SYS(mprotect), SCMP_SYS(madvise),
                                SCMP_SYS(exit_group)};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int result = filter ? seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(write), 1,
                                           INT_IS(0, (unsigned)fd))
                        : -ENOMEM;
    if (result == 0)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
                                  SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_ANONYMOUS, MAP_ANONYMOUS));
    for (size_t i = 0; result == 0 && i < COUNT_OF(calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
    return load(filter, result, -1, error);
}

/* The requests of NVIDIA's driver have the type 'F', and those of its module for memory have none.
 */
static int allow_gpu(scmp_filter_ctx filter)
{
    static const uint32_t requests[][2] = {
        {0xFF00, 'F' << 8}, {0xCFFFF800, 0}, {0xFF00, 'G' << 8} /* WSL's */};
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(requests); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, requests[i][0], requests[i][1]));
    return result;
}

static int restrict_all(bool with_gpu, int file, struct error *error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int result = filter ? allow_plain(filter) : -ENOMEM;
    if (result == 0)
        result = allow_conditional(filter);
    if (result == 0 && with_gpu)
        result = allow_gpu(filter);
    return load(filter, result, file, error);
}

int syscalls_restrict(bool with_gpu, struct error *error)
{
    return restrict_all(with_gpu, -1, error);
}

int syscalls_export(const char *path, struct error *error)
{
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return file < 0 ? error_errno(error, "cannot create %s", path)
                    : restrict_all(false, file, error);
}
