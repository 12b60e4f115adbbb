#include "sandbox/broker/process_calls.h"

#include "common/os/descendants.h"
#include "sandbox/init/init.h"
#include "sandbox/policy/spec.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#define GROUP_FIELD 5
#define THREADS_FIELD 20
#define MAX_ROUNDS 8
#define IOPRIO_OF_PROCESS 1

/* With the pid first, where 0 is the caller. The pid is in a register, and so cannot be swapped. */
static const int BY_PID[] = {
    SCMP_SYS(tkill),
    SCMP_SYS(tgkill),
    SCMP_SYS(rt_sigqueueinfo),
    SCMP_SYS(rt_tgsigqueueinfo),
    SCMP_SYS(pidfd_open),
    SCMP_SYS(prlimit64),
    SCMP_SYS(getpgid),
    SCMP_SYS(getsid),
    SCMP_SYS(sched_getaffinity),
    SCMP_SYS(sched_setaffinity),
    SCMP_SYS(sched_getparam),
    SCMP_SYS(sched_setparam),
    SCMP_SYS(sched_getscheduler),
    SCMP_SYS(sched_setscheduler),
    SCMP_SYS(sched_getattr),
    SCMP_SYS(sched_rr_get_interval),
};
/* With the pid second, after a word for a process, a group or all those of a user. */
static const int BY_KIND[] = {SCMP_SYS(getpriority), SCMP_SYS(setpriority), SCMP_SYS(ioprio_get)};
static const int STARTING[] = {SCMP_SYS(clone), SCMP_SYS(fork), SCMP_SYS(vfork)};

#define IS_AMONG(number, array) is_among(number, array, COUNT_OF(array))

static bool is_among(int number, const int *numbers, size_t count)
{
    while (count && numbers[count - 1] != number)
        count--;
    return count;
}

int process_calls_trap(scmp_filter_ctx filter, bool counts)
{
    int result = seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(kill), 0)
                     ?: seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(uname), 0);
    for (size_t i = 0; result == 0 && i < COUNT_OF(BY_PID); i++)
        result =
            seccomp_rule_add(filter, SCMP_ACT_NOTIFY, BY_PID[i], 1, SCMP_A0(SCMP_CMP_NE, 0, 0));
    for (size_t i = 0; result == 0 && i < COUNT_OF(BY_KIND); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_NOTIFY, BY_KIND[i], 0);
    for (size_t i = 0; result == 0 && counts && i < COUNT_OF(STARTING); i++)
        result = STARTING[i] < 0 ? 0 : seccomp_rule_add(filter, SCMP_ACT_NOTIFY, STARTING[i], 0);
    return result;
}

static long check(const struct notification *call, pid_t init, pid_t task)
{
    return !task || task == call->thread || descendants_include(init, task) ? NOTIFICATION_CONTINUE
                                                                            : -ESRCH;
}

/* To a group, or with 0 to all but the caller. It goes on while it finds new ones. */
static long signal_many(const struct notification *call, pid_t init, long group, int number)
{
    pid_t caller = (pid_t)notification_read_status(call, "Tgid:", 10);
    AUTO_STRLIST reached = {0};
    for (size_t round = 0, before = SIZE_MAX; before != reached.count && round < MAX_ROUNDS;
         round++) {
        AUTO_STRLIST all = descendants_list(init);
        before = reached.count;
        for (size_t i = 0; i < all.count; i++) {
            pid_t pid = (pid_t)strtol(all.items[i], NULL, 10);
            if (pid <= 1 || strlist_contains(&reached, all.items[i]) ||
                (group ? descendants_read_stat(pid, GROUP_FIELD) != group : pid == caller))
                continue;
            if (kill(pid, number) < 0 && errno == EINVAL)
                return -EINVAL;
            strlist_add(&reached, all.items[i]);
        }
    }
    return reached.count ? 0 : -ESRCH;
}

static long serve_kill(const struct notification *call, pid_t init)
{
    pid_t pid = (pid_t)call->arguments[0];
    pid = pid == INIT_ALL_OF_BROKER ? -1 : pid;
    /* As for process 1 of a namespace. */
    if (pid == init)
        return 0;
    /* A group lies within one session, and those of the sandbox are its own. */
    if (pid >= 0 || (pid != -1 && descendants_include(init, -pid)))
        return pid >= 0 ? check(call, init, pid) : NOTIFICATION_CONTINUE;
    return signal_many(call, init, pid == -1 ? 0 : -(long)pid, (int)call->arguments[1]);
}

/* An rlimit would count all the user's processes. */
static long serve_start(pid_t init, uint64_t limit)
{
    AUTO_STRLIST all = descendants_list(init);
    uint64_t count = 2; /* the broker and init */
    for (size_t i = 0; i < all.count; i++) {
        long threads = descendants_read_stat((pid_t)strtol(all.items[i], NULL, 10), THREADS_FIELD);
        count += (uint64_t)GREATER(threads, 0);
    }
    return count > limit ? -EAGAIN : NOTIFICATION_CONTINUE;
}

static long serve_uname(const struct notification *call)
{
    struct utsname names;
    uname(&names);
    strncpy(names.nodename, SPEC_HOST_NAME, sizeof names.nodename);
    return notification_write(call, call->arguments[0], &names, sizeof names);
}

bool process_calls_serve(const struct notification *call, pid_t init, uint64_t limit, long *result)
{
    int first = (int)call->arguments[0];
    if (call->number == SCMP_SYS(kill))
        *result = serve_kill(call, init);
    else if (call->number == SCMP_SYS(uname))
        *result = serve_uname(call);
    else if (IS_AMONG(call->number, BY_PID))
        *result = check(call, init, first);
    else if (IS_AMONG(call->number, STARTING))
        *result = serve_start(init, limit);
    else if (IS_AMONG(call->number, BY_KIND))
        *result = first == (call->number == SCMP_SYS(ioprio_get) ? IOPRIO_OF_PROCESS : PRIO_PROCESS)
                      ? check(call, init, (pid_t)call->arguments[1])
                      : -EPERM;
    else
        return false;
    return true;
}
