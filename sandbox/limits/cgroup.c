#include "sandbox/limits/cgroup.h"

#include "common/os/path.h"
#include "sandbox/limits/delegation.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libcgroup.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define CPU_PERIOD (100 * MSEC)

enum version { V1, V2 };

/* On v1 the caller's place differs between controllers, so each may have a folder of its own. */
struct group {
    enum version version;
    char *folder;
    int lock;          /* marks it as in use; -1 if an earlier controller has the same folder */
    struct cgroup *v1; /* with the lock */
    uint64_t hits;
};

static int put(const struct group *group, const char *name, const char *text, struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/%s", group->folder, name);
    return path_write(path, 0, slice_of(text), error);
}

static int put_number(const struct group *group, const char *name, uint64_t value,
                      struct error *error)
{
    AUTO_FREE char *text = alloc_format("%" PRIu64, value);
    return put(group, name, text, error);
}

static int put_memory(const struct group *group, uint64_t size, struct error *error)
{
    return put_number(group, group->version == V2 ? "memory.max" : "memory.limit_in_bytes", size,
                      error);
}

static int set_memory(const struct group *group, const struct spec *spec, struct error *error)
{
    /* Swapping would let a runaway go on, slowly, past its limit. Without swap this may fail. */
    put(group, group->version == V2 ? "memory.swap.max" : "memory.swappiness", "0", error);
    return put_memory(group, spec->limits[LIMIT_MEMORY], error);
}

static int set_pids(const struct group *group, const struct spec *spec, struct error *error)
{
    return put_number(group, "pids.max", spec->limits[LIMIT_PIDS], error);
}

static int set_cpus(const struct group *group, const struct spec *spec, struct error *error)
{
    /* A new group's period is this one on both versions. */
    return put_number(group, group->version == V2 ? "cpu.max" : "cpu.cfs_quota_us",
                      spec->limits[LIMIT_CPUS] * CPU_PERIOD / 1000, error);
}

/* As MAJOR:MINOR, or "". Linux throttles whole disks, not partitions. */
static char *find_disk(const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    AUTO_FREE char *device =
        alloc_format("/sys/dev/block/%u:%u", major(status.st_dev), minor(status.st_dev));
    AUTO_CLOSE int folder = open(device, O_PATH | O_CLOEXEC);
    char *number =
        path_read_setting(folder, faccessat(folder, "partition", F_OK, 0) == 0 ? "../dev" : "dev");
    number[strcspn(number, "\n")] = '\0';
    return number;
}

static int throttle(const struct group *group, const char *path, uint64_t rate, struct error *error)
{
    AUTO_FREE char *disk = find_disk(path);
    if (!*disk)
        return error_set(error, "%s is not on a block device", path);
    AUTO_FREE char *v2 = alloc_format("%s rbps=%" PRIu64 " wbps=%" PRIu64, disk, rate, rate);
    AUTO_FREE char *v1 = alloc_format("%s %" PRIu64, disk, rate);
    if (group->version == V2)
        return put(group, "io.max", v2, error);
    return put(group, "blkio.throttle.read_bps_device", v1, error) < 0
               ? -EIO
               : put(group, "blkio.throttle.write_bps_device", v1, error);
}

static int set_io(const struct group *group, const struct spec *spec, struct error *error)
{
    throttle(group, spec->folder, spec->limits[LIMIT_IO], error);
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        throttle(group, mount[MOUNT_SOURCE], spec->limits[LIMIT_IO], error);
    return throttle(group, spec->session_dir, spec->limits[LIMIT_IO], error);
}

static const struct controller {
    enum limit limit;
    const char *names[2]; /* by version, like the next */
    const char *counter_files[2];
    const char *counter;
    int (*set)(const struct group *group, const struct spec *spec, struct error *error);
} CONTROLLERS[] = {
    {LIMIT_MEMORY,
     {"memory", "memory"},
     {"memory.oom_control", "memory.events"},
     "oom_kill ",
     set_memory},
    {LIMIT_PIDS, {"pids", "pids"}, {"pids.events", "pids.events"}, "max ", set_pids},
    {LIMIT_CPUS, {"cpu", "cpu"}, {NULL}, NULL, set_cpus},
    {LIMIT_IO, {"blkio", "io"}, {NULL}, NULL, set_io},
};

struct cgroups {
    struct group groups[COUNT_OF(CONTROLLERS)];
    char *name;
    bool has_v1;
    unsigned held;
};

static int explain(int code, const struct group *group, struct error *error)
{
    const char *cause =
        code == ECGOTHER ? strerror(cgroup_get_last_errno()) : cgroup_strerror(code);
    return error_set(error, "cannot create the cgroup %s: %s", group->folder, cause);
}

/* Those of launchers that were killed. A group that still has a process cannot be removed. */
static void sweep(int parent)
{
    AUTO_STRLIST names = path_list(parent, ".");
    for (size_t i = 0; i < names.count; i++) {
        if (fnmatch("redoubt-[0-9]*-*", names.items[i], 0) != 0)
            continue;
        AUTO_CLOSE int unused = path_lock(parent, names.items[i], LOCK_EX | LOCK_NB);
        if (unused >= 0)
            unlinkat(parent, names.items[i], AT_REMOVEDIR);
    }
}

/* `v1_name` is the group's path within its hierarchy, or NULL on v2. */
static int make_folder(struct cgroups *self, size_t index, const char *parent, const char *v1_name,
                       struct error *error)
{
    struct group *group = &self->groups[index];
    group->version = v1_name ? V1 : V2;
    group->folder = alloc_format("%s/%s", parent, self->name);
    for (size_t i = 0; i < index; i++)
        if (self->groups[i].lock >= 0 && !strcmp(self->groups[i].folder, group->folder))
            return 0;
    /* Shared among those who make a group, so that no sweep falls between that and its lock. */
    AUTO_CLOSE int guard = path_lock(AT_FDCWD, parent, LOCK_EX | LOCK_NB);
    if (guard >= 0)
        sweep(guard);
    alloc_close_at(&guard);
    guard = path_lock(AT_FDCWD, parent, LOCK_SH);
    if (v1_name) {
        group->v1 = cgroup_new_cgroup(v1_name);
        cgroup_add_controller(group->v1, CONTROLLERS[index].names[V1]);
        int code = cgroup_create_cgroup(group->v1, 1);
        if (code)
            return explain(code, group, error);
    }
    if ((!v1_name && mkdir(group->folder, 0755) < 0) ||
        (group->lock = path_lock(AT_FDCWD, group->folder, LOCK_EX)) < 0)
        return error_errno(error, "cannot create the cgroup %s", group->folder);
    return 0;
}

/* libcgroup cannot make a group in a delegated v2 subtree, so it serves v1 alone. */
static int create_group(struct cgroups *self, size_t index, struct error *error)
{
    const char *const *names = CONTROLLERS[index].names;
    AUTO_FREE char *own = NULL;
    AUTO_FREE char *mount_point = NULL;
    if (self->has_v1 && !cgroup_get_subsys_mount_point(names[V1], &mount_point) &&
        !cgroup_get_current_controller_path(getpid(), names[V1], &own)) {
        const char *above = strcmp(own, "/") ? own : "";
        AUTO_FREE char *parent = alloc_format("%s%s", mount_point, above);
        AUTO_FREE char *name = alloc_format("%s/%s", above, self->name);
        return make_folder(self, index, parent, name, error);
    }
    AUTO_FREE char *parent = delegation_prepare(names[V2], error);
    return parent ? make_folder(self, index, parent, NULL, error) : -EPERM;
}

struct cgroups *cgroups_create(const struct spec *spec, struct error *cause)
{
    struct cgroups *self = alloc_zeroed(sizeof *self);
    self->name = alloc_format("redoubt-%d-%" PRIx64, getpid(), units_date());
    self->has_v1 = access("/sys/fs/cgroup/cgroup.controllers", F_OK) < 0 && cgroup_init() == 0;
    struct error later;
    for (size_t i = 0; i < COUNT_OF(CONTROLLERS); i++) {
        self->groups[i].lock = -1;
        if (!spec->limits[CONTROLLERS[i].limit])
            continue;
        if (create_group(self, i, cause) == 0 &&
            CONTROLLERS[i].set(&self->groups[i], spec, cause) == 0)
            self->held |= LIMIT_BIT(CONTROLLERS[i].limit);
        else
            cause = &later;
    }
    return self;
}

unsigned cgroups_held(const struct cgroups *self)
{
    return self->held;
}

int cgroups_attach(struct cgroups *self, pid_t pid, struct fd_passing *entries, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(CONTROLLERS); i++) {
        const struct group *group = &self->groups[i];
        if (group->lock < 0)
            continue;
        if (!group->v1 && put_number(group, "cgroup.procs", (uint64_t)pid, error) < 0)
            return -EPERM;
        if (group->v1 && (entries->fds[entries->count++] =
                              openat(group->lock, "tasks", O_WRONLY | O_CLOEXEC)) < 0)
            return error_errno(error, "cannot join the cgroup %s", group->folder);
    }
    return 0;
}

int cgroups_enter(const struct fd_passing *entries, struct error *error)
{
    for (size_t i = 0; i < entries->count; i++)
        if (write(entries->fds[i], "0", 1) < 0)
            return error_errno(error, "cannot join a cgroup");
    return 0;
}

unsigned cgroups_take_hits(struct cgroups *self)
{
    unsigned hits = 0;
    for (size_t i = 0; i < COUNT_OF(CONTROLLERS); i++) {
        const struct controller *controller = &CONTROLLERS[i];
        struct group *group = &self->groups[i];
        if (!controller->counter || !(self->held & LIMIT_BIT(controller->limit)))
            continue;
        AUTO_FREE char *path =
            alloc_format("%s/%s", group->folder, controller->counter_files[group->version]);
        AUTO_FREE char *text = path_read_setting(AT_FDCWD, path);
        uint64_t count = path_find_number(text, controller->counter);
        hits |= count > group->hits ? LIMIT_BIT(controller->limit) : 0;
        group->hits = count;
    }
    return hits;
}

static const struct group *find_memory_group(const struct cgroups *self)
{
    for (size_t i = 0; i < COUNT_OF(CONTROLLERS); i++)
        if (CONTROLLERS[i].limit == LIMIT_MEMORY && (self->held & LIMIT_BIT(LIMIT_MEMORY)))
            return &self->groups[i];
    return NULL;
}

void cgroups_set_memory(struct cgroups *self, uint64_t size)
{
    const struct group *group = find_memory_group(self);
    struct error error;
    if (group && put_memory(group, size, &error) < 0)
        log_line("%s", error.text);
}

uint64_t cgroups_measure_shared(const struct cgroups *self)
{
    const struct group *group = find_memory_group(self);
    AUTO_FREE char *path = group ? alloc_format("%s/memory.stat", group->folder) : NULL;
    AUTO_FREE char *text = path ? path_read_setting(AT_FDCWD, path) : NULL;
    return text ? path_find_number(text, "shmem ") : 0;
}

void cgroups_remove(struct cgroups *self)
{
    for (size_t i = 0; i < COUNT_OF(CONTROLLERS); i++) {
        struct group *group = &self->groups[i];
        /* Not libcgroup's removal, which would first move any survivor out of its limits. */
        if (group->lock >= 0)
            rmdir(group->folder);
        if (group->v1)
            cgroup_free(&group->v1);
        alloc_close_at(&group->lock);
        free(group->folder);
    }
    free(self->name);
    free(self);
}
