#include "sandbox/control/hints.h"

#include "common/os/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define WITHOUT_NAMESPACES                                                                         \
    "To do without namespaces, run: redoubt install --backend landlock (other commands take that " \
    "flag too)."
#define FOR_CONTAINER                                                                              \
    "The container's profiles forbid namespaces and mounts. Start it with --security-opt "         \
    "seccomp=unconfined --security-opt apparmor=unconfined --security-opt "                        \
    "systempaths=unconfined. It needs neither --privileged nor any capability."
#define FOR_APPARMOR                                                                               \
    "AppArmor keeps user namespaces from programs that have no profile. Give this one a profile: " \
    "redoubt doctor --apparmor | sudo tee /etc/apparmor.d/redoubt && sudo apparmor_parser -r "     \
    "/etc/apparmor.d/redoubt"

static bool setting_is(const char *path, const char *value)
{
    AUTO_FREE char *text = path_read_setting(AT_FDCWD, path);
    return !strcmp(text, value);
}

static bool in_container(void)
{
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0;
}

static const char *find_remedy(void)
{
    if (setting_is("/proc/sys/user/max_user_namespaces", "0\n"))
        return "User namespaces are switched off. Run: sudo sysctl user.max_user_namespaces=10000";
    if (geteuid() != 0 && setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return "User namespaces are for root only. Run: sudo sysctl "
               "kernel.unprivileged_userns_clone=1";
    if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        return in_container() ? FOR_CONTAINER " Then, on the host: " FOR_APPARMOR : FOR_APPARMOR;
    if (in_container())
        return FOR_CONTAINER;
    return "The sandbox needs user namespaces. A seccomp filter, a chroot or a service's "
           "RestrictNamespaces= may forbid them, or user.max_user_namespaces may be used up.";
}

const char *hints_for_namespaces(void)
{
    static char text[1024];
    snprintf(text, sizeof text, WITHOUT_NAMESPACES " Or allow them: %s", find_remedy());
    return text;
}

const char *hints_for_proc(void)
{
    return WITHOUT_NAMESPACES " Or allow them: in a container, /proc must not be masked. With "
                              "Docker, pass --security-opt systempaths=unconfined.";
}

const char *hints_for_cgroups(void)
{
    struct statvfs mount;
    const char *path =
        access("/sys/fs/cgroup/pids", F_OK) == 0 ? "/sys/fs/cgroup/pids" : "/sys/fs/cgroup";
    if (in_container() && statvfs(path, &mount) == 0 && (mount.f_flag & ST_RDONLY))
        return "The container's cgroups are read-only. Limit the container itself, or make them "
               "writable: --security-opt writable-cgroups=true (Docker 28), or --security-opt "
               "unmask=/sys/fs/cgroup (Podman).";
    if (access("/sys/fs/cgroup/cgroup.controllers", F_OK) < 0)
        return "On cgroup v1, have root make you a group and start Jupyter in it: sudo cgcreate -a "
               "$USER -t $USER -g memory,pids,cpu,blkio:$USER && cgexec -g "
               "memory,pids,cpu,blkio:$USER jupyter lab";
    return "Start Jupyter in a delegated cgroup: systemd-run --user --scope -p Delegate=yes "
           "jupyter lab. For a service, set Delegate=yes in its unit. If a controller is still "
           "missing, set Delegate=memory pids cpu io with: sudo systemctl edit user@.service";
}
