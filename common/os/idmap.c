#include "common/os/idmap.h"

#include "common/os/path.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534

static bool uses_own_ids;

struct idmap idmap_of_sandbox(void)
{
    bool root = geteuid() == 0;
    return (struct idmap){
        .uid = geteuid(),
        .gid = getegid(),
        .host_uid = root ? NOBODY : geteuid(),
        .host_gid = root ? NOBODY : getegid(),
        .privileged = root,
    };
}

void idmap_use_own_ids(bool on)
{
    uses_own_ids = on;
}

int idmap_make_folder(const char *path, mode_t mode, struct error *error)
{
    struct idmap ids = idmap_of_sandbox();
    if (mkdir(path, mode) < 0 && errno != EEXIST)
        return error_errno(error, "cannot create %s", path);
    if (lchown(path, uses_own_ids ? ids.uid : ids.host_uid, uses_own_ids ? ids.gid : ids.host_gid) <
            0 ||
        chmod(path, mode) < 0)
        return error_errno(error, "cannot hand %s to the sandbox's user", path);
    return 0;
}

void idmap_act_as_sandbox(bool on)
{
    struct idmap ids = idmap_of_sandbox();
    if (!ids.privileged || uses_own_ids)
        return;
    setfsgid(on ? ids.host_gid : getegid());
    setfsuid(on ? ids.host_uid : geteuid());
}

static int write_setting(pid_t pid, const char *name, const char *text, struct error *error)
{
    AUTO_FREE char *path = alloc_format("/proc/%d/%s", pid, name);
    return path_write(path, 0, slice_of(text), error);
}

int idmap_map(const struct idmap *ids, pid_t pid, struct error *error)
{
    AUTO_FREE char *uids = alloc_format("%u %u 1\n", ids->uid, ids->host_uid);
    AUTO_FREE char *gids = alloc_format("%u %u 1\n", ids->gid, ids->host_gid);
    if ((!ids->privileged && write_setting(pid, "setgroups", "deny", error) < 0) ||
        write_setting(pid, "uid_map", uids, error) < 0 ||
        write_setting(pid, "gid_map", gids, error) < 0)
        return error_wrap(error, "cannot map the sandbox to uid %u", ids->host_uid);
    return 0;
}

int idmap_assume(const struct idmap *ids, struct error *error)
{
    if ((ids->privileged && setgroups(0, NULL) < 0) ||
        setresgid(ids->gid, ids->gid, ids->gid) < 0 || setresuid(ids->uid, ids->uid, ids->uid) < 0)
        return error_errno(error, "cannot become the sandbox's user");
    return 0;
}

/* A user namespace needs a process to be born with; this one ends once it has been opened. */
static int open_namespace(const struct idmap *mapping, struct error *error)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (pid < 0)
        return error_errno(error, "cannot create a user namespace");
    if (pid == 0) {
        close_range(0, ~0U, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sleep(10);
        _exit(0);
    }
    AUTO_FREE char *path = alloc_format("/proc/%d/ns/user", pid);
    int result = idmap_map(mapping, pid, error);
    if (result == 0 && (result = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        result = error_errno(error, "cannot open %s", path);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return result;
}

int idmap_lend_tree(const struct idmap *ids, struct loan *loan, int tree, struct error *error)
{
    struct stat status;
    if (fstat(tree, &status) < 0)
        return error_errno(error, "cannot find the owner");
    struct idmap mapping = *ids;
    mapping.uid = status.st_uid;
    mapping.gid = status.st_gid;
    if (loan->namespace < 0 || loan->uid != mapping.uid || loan->gid != mapping.gid) {
        alloc_close_at(&loan->namespace);
        *loan = (struct loan){mapping.uid, mapping.gid, open_namespace(&mapping, error)};
    }
    if (loan->namespace < 0)
        return loan->namespace;
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_IDMAP,
                                    .userns_fd = (uint64_t)loan->namespace};
    if (mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
        return error_errno(error, "cannot map the owner");
    return 0;
}
