#include "sandbox/limits/delegation.h"

#include "common/os/path.h"
#include "common/os/spawn.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ROOT "/sys/fs/cgroup"
/* Takes the processes of a group that is divided. They stay under all of its limits. */
#define LEAF "/redoubt-callers"
#define SYSTEMD_RUN "/usr/bin/systemd-run"
/* Members can fork while they are being moved. */
#define MOVE_ATTEMPTS 10

/* Judged before the launcher has children, which would count as strangers in its group. */
static bool was_divisible;

static char *read_in(const char *group, const char *name)
{
    AUTO_FREE char *path = alloc_format("%s/%s", group, name);
    return path_read_setting(AT_FDCWD, path);
}

static int write_in(const char *group, const char *name, struct slice text, struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/%s", group, name);
    return path_write(path, 0, text, error);
}

static bool lists(const char *group, const char *name, const char *word)
{
    AUTO_FREE char *words = read_in(group, name);
    for (char *rest = words, *each; (each = strsep(&rest, " \n"));)
        if (!strcmp(each, word))
            return true;
    return false;
}

static char *find_own(void)
{
    struct statfs system;
    AUTO_FREE char *lines = path_read_setting(AT_FDCWD, "/proc/self/cgroup");
    const char *line = strstr(lines, "0::/");
    if (!line || statfs(ROOT, &system) < 0 || system.f_type != CGROUP2_SUPER_MAGIC)
        return NULL;
    line += strlen("0::");
    AUTO_FREE char *path = alloc_format(ROOT "%.*s", (int)strcspn(line, "\n"), line);
    char *own = path_normal(path);
    if (!strcmp(strrchr(own, '/'), LEAF))
        *strrchr(own, '/') = '\0';
    return own;
}

static bool is_ours_alone(const char *group)
{
    AUTO_FREE char *members = read_in(group, "cgroup.procs");
    for (char *rest = members, *each; (each = strsep(&rest, "\n")) && *each;) {
        long pid = strtol(each, NULL, 10);
        if (pid != getpid() && pid != getppid())
            return false;
    }
    return true;
}

static bool may_divide(const char *group)
{
    char mark;
    if (access(group, W_OK) < 0)
        return false;
    if (access("/run/systemd/system", F_OK) < 0 || !strcmp(group, ROOT) || is_ours_alone(group))
        return true;
    /* A user's manager owns all of its groups, so there only its mark counts. */
    return (getxattr(group, "user.delegate", &mark, 1) == 1 && mark == '1') ||
           (getxattr(group, "trusted.delegate", &mark, 1) == 1 && mark == '1') ||
           (geteuid() != 0 && !strstr(group, "/user@"));
}

/* A scope stands beside the caller's group, so it would slip out of these. */
static bool has_own_limits(const char *group)
{
    AUTO_FREE char *path = alloc_string(group);
    for (char *name; strlen(path) > strlen(ROOT) && (name = strrchr(path, '/')); *name = '\0') {
        if (geteuid() != 0 &&
            (fnmatch("/user-*.slice", name, 0) == 0 || fnmatch("/user@*.service", name, 0) == 0))
            return false;
        static const char *const settings[] = {"memory.max", "memory.high", "cpu.max"};
        for (size_t i = 0; i < COUNT_OF(settings); i++) {
            AUTO_FREE char *value = read_in(path, settings[i]);
            if (*value && strncmp(value, "max", 3) != 0)
                return true;
        }
    }
    return false;
}

static void list_scope_command(struct strlist *command, char *const *argv)
{
    STRLIST_ADD(command, SYSTEMD_RUN, geteuid() ? "--user" : "--system", "--scope", "--quiet",
                "--collect", "--property=Delegate=yes", "--description=Redoubt sandbox", "--");
    for (; *argv; argv++)
        strlist_add(command, *argv);
}

void delegation_seek_scope(char *const *argv)
{
    AUTO_FREE char *own = find_own();
    if (!own || access("/run/systemd/system", F_OK) < 0)
        return;
    was_divisible = may_divide(own);
    if (was_divisible || !argv || has_own_limits(own))
        return;
    /* There is no way back from the real one, so a trial goes first. */
    AUTO_STRLIST trial = {0};
    AUTO_STRLIST command = {0};
    list_scope_command(&trial, (char *[]){"/bin/true", NULL});
    list_scope_command(&command, argv);
    if (spawn_wait(spawn_start(&(struct spawn){trial.items, .fds[STDERR_FILENO] = SPAWN_NULL})) ==
        0)
        execv(command.items[0], command.items);
}

static int move_members(const char *group, struct error *error)
{
    AUTO_FREE char *leaf = alloc_format("%s" LEAF, group);
    AUTO_FREE char *members = read_in(group, "cgroup.procs");
    int result = path_make_folders(leaf, 0755, error);
    for (struct slice rest = slice_of(members), pid;
         (result == 0 || result == -ESRCH) && slice_take_line(&rest, &pid);)
        result = write_in(leaf, "cgroup.procs", pid, error);
    return result == -ESRCH ? 0 : result;
}

static int enable(const char *group, const char *controller, struct error *error)
{
    AUTO_FREE char *order = alloc_format("+%s", controller);
    AUTO_FREE char *type = read_in(group, "cgroup.type");
    int result = -EBUSY;
    for (int attempt = 0; result == -EBUSY && attempt < MOVE_ATTEMPTS; attempt++) {
        /* First, since pids and cpu would be accepted beside members, and make the group threaded.
         */
        if (*type && move_members(group, error) < 0)
            return -EPERM;
        result = write_in(group, "cgroup.subtree_control", slice_of(order), error);
    }
    return result;
}

char *delegation_prepare(const char *controller, struct error *error)
{
    AUTO_FREE char *own = find_own();
    if (!own || !lists(own, "cgroup.controllers", controller))
        error_set(error, "the %s controller is not available to the caller's cgroup", controller);
    else if (!was_divisible && !may_divide(own))
        error_set(error, "the cgroup %s is not delegated to this user", own);
    else if (lists(own, "cgroup.subtree_control", controller) ||
             enable(own, controller, error) == 0)
        return alloc_string(own);
    return NULL;
}
