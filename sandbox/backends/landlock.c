/* The back end for hosts without user namespaces; see broker/broker.h. */
#include "common/os/path.h"
#include "sandbox/backends/backends.h"
#include "sandbox/seccomp/landlock_rules.h"

#include <fcntl.h>
#include <unistd.h>

static int check(const struct policy *policy, struct error *error)
{
    if (!policy_writes_real_files(policy))
        return 0;
    error_set(error, "%s: the back end landlock lets cells write no real file",
              policy->files == FILES_RW ? "--files rw" : "--mount with :rw");
    return error_advise(error, "It has --files guarded, scratch, ro and none.");
}

static int configure(struct spec *spec, const struct policy *policy, struct error *error)
{
    (void)spec;
    (void)policy;
    if (!landlock_rules_work()) {
        error_set(error, "it needs Linux 5.19 or later, with Landlock among the security "
                         "modules and allowed by any container");
        return -ENOENT;
    }
    if (access("/proc/thread-self/children", R_OK) < 0)
        return error_set(error, "it needs a Linux with CONFIG_PROC_CHILDREN");
    AUTO_FREE char *yama = path_read_setting(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope");
    if (strtol(yama, NULL, 10) > 1)
        return error_set(error, "it needs kernel.yama.ptrace_scope to be 0 or 1");
    return 0;
}

const struct backend BACKEND_LANDLOCK = {
    .name = "landlock",
    .traits = BACKEND_FORKS | BACKEND_REACHES_HOSTS | BACKEND_HAS_BROKER | BACKEND_HAS_DEVICES,
    .own_pids = 1,
    .check = check,
    .configure = configure,
};
