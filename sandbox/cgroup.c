#include "sandbox/cgroup.h"

#include "common/path.h"

#include <errno.h>
#include <libcgroup.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MEMORY, PIDS, CONTROLLER_COUNT };

static const struct {
    const char *name, *limit;
} CONTROLLERS[] = {
    [MEMORY] = {"memory", "memory.limit_in_bytes"},
    [PIDS] = {"pids", "pids.max"},
};

/* On cgroup v1 the caller's place differs between controllers, so each has a group of its own. */
struct cgroups {
    struct cgroup *groups[CONTROLLER_COUNT];
    char *folders[CONTROLLER_COUNT];
};

static int explain(int code, const char *what, const char *controller, struct error *error)
{
    const char *cause =
        code == ECGOTHER ? strerror(cgroup_get_last_errno()) : cgroup_strerror(code);
    return error_set(error, "cannot %s the %s cgroup: %s", what, controller, cause);
}

static int create_group(struct cgroups *groups, size_t index, uint64_t limit, struct error *error)
{
    const char *controller = CONTROLLERS[index].name;
    AUTO_FREE char *own = NULL;
    AUTO_FREE char *mount_point = NULL;
    if (cgroup_get_subsys_mount_point(controller, &mount_point) ||
        cgroup_get_current_controller_path(getpid(), controller, &own))
        return error_set(error, "this machine has no cgroup v1 %s controller", controller);
    AUTO_FREE char *name = alloc_format("%s/redoubt-%d", strcmp(own, "/") ? own : "", getpid());
    groups->folders[index] = alloc_format("%s%s", mount_point, name);
    groups->groups[index] = cgroup_new_cgroup(name);
    struct cgroup_controller *settings = cgroup_add_controller(groups->groups[index], controller);
    int code = limit ? cgroup_add_value_uint64(settings, CONTROLLERS[index].limit, limit) : 0;
    if (code || (code = cgroup_create_cgroup(groups->groups[index], 1)))
        return explain(code, "create", controller, error);
    return 0;
}

/* Swapping would let a runaway go on, slowly, past its limit. */
static int forbid_swap(const struct cgroups *groups, struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/memory.swappiness", groups->folders[MEMORY]);
    return path_write(path, 0, SLICE("0"), error);
}

struct cgroups *cgroups_create(const struct spec *spec, struct error *error)
{
    int code = cgroup_init();
    if (code) {
        explain(code, "find", "caller's", error);
        return NULL;
    }
    struct cgroups *groups = alloc_zeroed(sizeof *groups);
    if (create_group(groups, MEMORY, spec->memory, error) < 0 || forbid_swap(groups, error) < 0 ||
        create_group(groups, PIDS, spec->pids, error) < 0) {
        cgroups_remove(groups);
        return NULL;
    }
    return groups;
}

int cgroups_attach(struct cgroups *groups, pid_t pid, struct error *error)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        int code = cgroup_attach_task_pid(groups->groups[i], pid);
        if (code)
            return explain(code, "join", CONTROLLERS[i].name, error);
    }
    return 0;
}

bool cgroups_ran_out_of_memory(const struct cgroups *groups)
{
    static const char label[] = "\noom_kill ";
    AUTO_FREE char *path = alloc_format("%s/memory.oom_control", groups->folders[MEMORY]);
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    path_read(path, 4 * KIB, &text, &ignored);
    const char *line = strstr(buffer_string(&text), label);
    return line && strtoull(line + strlen(label), NULL, 10) > 0;
}

void cgroups_remove(struct cgroups *groups)
{
    for (size_t i = 0; groups && i < CONTROLLER_COUNT; i++) {
        /* Not libcgroup's removal, which would first move any survivor out of its limits. */
        if (groups->folders[i])
            rmdir(groups->folders[i]);
        if (groups->groups[i])
            cgroup_free(&groups->groups[i]);
        free(groups->folders[i]);
    }
    free(groups);
}
