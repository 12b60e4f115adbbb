#include "sandbox/broker/confinement.h"

#include "sandbox/seccomp/landlock_rules.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From Linux 6.5. They give a descriptor for the broker's process. */
enum { PASS_PIDFD = 76, PEER_PIDFD };

#define IS(index, value)                                                                           \
    {                                                                                              \
        index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value                                               \
    }
#define HAS(index, bits)                                                                           \
    {                                                                                              \
        index, SCMP_CMP_MASKED_EQ, bits, bits                                                      \
    }

/* These have a path in memory, or are shared with the host. */
static const char MISSING[] = "openat2 inotify_init inotify_init1 inotify_add_watch "
                              "shmget shmat shmctl semget semop semtimedop semctl "
                              "msgget msgsnd msgrcv msgctl mq_open mq_unlink";

static const struct {
    int call, code;
    struct scmp_arg_cmp tests[2]; /* the second may be left out */
} REFUSED[] = {
    /* It connects. */
    {SCMP_SYS(sendto), EOPNOTSUPP, {HAS(3, MSG_FASTOPEN)}},
    {SCMP_SYS(sendmsg), EOPNOTSUPP, {HAS(2, MSG_FASTOPEN)}},
    {SCMP_SYS(sendmmsg), EOPNOTSUPP, {HAS(3, MSG_FASTOPEN)}},
    /* They have a process signalled, or the host's programs wait for a file. */
    {SCMP_SYS(fcntl), EPERM, {IS(1, F_SETOWN)}},
    {SCMP_SYS(fcntl), EPERM, {IS(1, F_SETOWN_EX)}},
    {SCMP_SYS(fcntl), EINVAL, {IS(1, F_SETLEASE)}},
    {SCMP_SYS(setsockopt), ENOPROTOOPT, {IS(2, PASS_PIDFD)}},
    {SCMP_SYS(getsockopt), ENOPROTOOPT, {IS(2, PEER_PIDFD)}},
    /* See servers.h. */
    {SCMP_SYS(setsockopt), EPERM, {IS(1, IPPROTO_IP), IS(2, IP_MINTTL)}},
    {SCMP_SYS(setsockopt), EPERM, {IS(1, IPPROTO_IPV6), IS(2, IPV6_MINHOPCOUNT)}},
    /* Were the broker to die, a second listener could let each call pass. */
    {SCMP_SYS(seccomp), EBUSY, {HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}},
    /* The broker has to read the caller's memory, so this only seems to succeed. */
    {SCMP_SYS(prctl), 0, {IS(0, PR_SET_DUMPABLE)}},
};

int confinement_refuse_rest(scmp_filter_ctx filter)
{
    int result = 0;
    for (struct slice rest = slice_of(MISSING), word;
         result == 0 && slice_take_until(&rest, ' ', &word);) {
        AUTO_FREE char *name = slice_copy(word);
        int number = seccomp_syscall_resolve_name(name);
        result = number < 0 ? 0 : seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), number, 0);
    }
    for (size_t i = 0; result == 0 && i < COUNT_OF(REFUSED); i++)
        result = seccomp_rule_add_array(filter, SCMP_ACT_ERRNO((unsigned)REFUSED[i].code),
                                        REFUSED[i].call, REFUSED[i].tests[1].op ? 2 : 1,
                                        REFUSED[i].tests);
    return result;
}

/* Under no_new_privs, not even root gets back by `exec` those that it has dropped. */
static int keep_capabilities(uint32_t mask, struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    uint32_t kept = sets[0].permitted & mask;
    memset(sets, 0, sizeof sets);
    sets[0].permitted = sets[0].effective = kept;
    return syscall(SYS_capset, &header, sets) < 0 ? error_errno(error, "cannot drop capabilities")
                                                  : 0;
}

static enum landlock_grant choose_for_broker(const struct view_mount *mount, size_t layer)
{
    if (mount->kind == VIEW_DEVICE || mount->kind == VIEW_TERMINALS ||
        mount->kind == VIEW_PROCESSES)
        return GRANT_READ_AND_WRITE;
    return mount->layers[layer].is_own ? GRANT_ALL : GRANT_READ;
}

int confinement_of_broker(const struct view *view, struct error *error)
{
    AUTO_CLOSE int rules = landlock_rules_new(false);
    AUTO_CLOSE int session_dir = open(view->session_dir, O_PATH | O_CLOEXEC);
    landlock_rules_grant(rules, session_dir, GRANT_ALL);
    for (const struct view_mount *mount = view->mounts; mount < view->mounts + view->count; mount++)
        for (size_t i = 0; i < mount->count; i++)
            landlock_rules_grant(rules, mount->layers[i].root, choose_for_broker(mount, i));
    /* Root's projects are often another user's. */
    return keep_capabilities(1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER, error) < 0
               ? -EIO
               : landlock_rules_enforce(rules, error);
}

int confinement_of_sandbox(const struct view *view, struct error *error)
{
    AUTO_CLOSE int rules = landlock_rules_new(true);
    AUTO_CLOSE int session_dir = open(view->session_dir, O_PATH | O_CLOEXEC);
    landlock_rules_grant(rules, session_dir, GRANT_RUN);
    for (const struct view_mount *mount = view->mounts; mount < view->mounts + view->count;
         mount++) {
        /* The far end of a terminal is opened by an ioctl. */
        if (mount->kind == VIEW_TERMINALS)
            landlock_rules_grant(rules, mount->layers[0].root, GRANT_READ_AND_WRITE);
        for (size_t i = 0;
             (mount->kind == VIEW_READ || mount->kind == VIEW_WRITE) && i < mount->count; i++)
            landlock_rules_grant(rules, mount->layers[i].root, GRANT_RUN);
    }
    return keep_capabilities(0, error) < 0 ? -EIO : landlock_rules_enforce(rules, error);
}
