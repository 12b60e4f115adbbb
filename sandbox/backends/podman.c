/* Podman: a container on a thin layer, over the host's programs or an image of the user's. */
#include "common/os/path.h"
#include "sandbox/backends/backends.h"
#include "sandbox/backends/dependencies.h"
#include "sandbox/backends/image.h"
#include "sandbox/backends/runtime_ns.h"
#include "sandbox/init/init.h"
#include "sandbox/mounts/mounts.h"
#include "sandbox/python/embedded.h"
#include "sandbox/seccomp/syscalls.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/mount.h>

#define SETTINGS RUNTIME_NS_FOLDER "/containers.conf"
#define VARIABLES RUNTIME_NS_FOLDER "/variables"
#define FILTER RUNTIME_NS_FOLDER "/filter"

enum { NOTE_PODMAN, NOTE_RUNC };

static const char *const OPTIONS[] = {
    "--root=" RUNTIME_NS_FOLDER "/storage",
    "--runroot=" RUNTIME_NS_FOLDER "/run",
    "--tmpdir=" RUNTIME_NS_FOLDER "/tmp",
    "--storage-driver=vfs",
    "--cgroup-manager=cgroupfs",
    "--events-backend=none",
    "run",
    /* The "host" is the native sandbox, whose limits and proxy these are. */
    "--network=host",
    "--ipc=none",
    "--pids-limit=0",
    "--no-hosts",
    "--dns=none",
    "--http-proxy=false",
    "--hostname=redoubt",
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
    "--log-driver=none",
    "--sig-proxy=false",
    "--preserve-fds=1",
    "--unsetenv=TERM",
    "--env-file=" VARIABLES,
    "--volume=" FILTER ":" INIT_FILTER_FILE ":ro",
};

static int configure(struct spec *spec, const struct policy *policy, struct error *error)
{
    static const char *const programs[] = {[NOTE_PODMAN] = "podman", [NOTE_RUNC] = "runc"};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        char *path = dependencies_find_program(spec, programs[i], "podman runc", error);
        if (!path)
            return -ENOENT;
        strlist_adopt(&spec->notes, path);
    }
    return policy->image ? image_configure(spec, policy, spec->notes.items[NOTE_PODMAN], error) : 0;
}

/* runc wants to see cgroups, even if it is to make none. */
static int show_cgroups(struct error *error)
{
    if (unshare(CLONE_NEWCGROUP) < 0 || mount("none", "/sys", "tmpfs", 0, "mode=0755") < 0 ||
        path_make_folders("/sys/fs/cgroup", 0755, error) < 0 ||
        path_make_folders("/sys/devices", 0755, error) < 0 ||
        mount("none", "/sys/fs/cgroup", "cgroup2", MS_RDONLY, NULL) < 0 ||
        mount(RUNTIME_NS_ROOT "/sys/devices", "/sys/devices", NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(error, "cannot set up /sys for Podman");
    return 0;
}

/* Not as arguments, which all users of the host can read. */
static int write_variables(const struct spec *spec, struct error *error)
{
    AUTO_BUFFER lines = {0};
    for (char **entry = spec->env.items; *entry; entry++) {
        if (strpbrk(*entry, "\r\n"))
            return error_set(error, "--env: Podman cannot pass %.*s, which has a line break",
                             (int)strcspn(*entry, "="), *entry);
        if (strlen(*entry) >= 64 * KIB - 1)
            return error_set(error, "--env: Podman cannot pass %.*s, which has 64 KiB or more",
                             (int)strcspn(*entry, "="), *entry);
        buffer_printf(&lines, "%s\n", *entry);
    }
    return path_write(VARIABLES, 0600, buffer_slice(&lines), error);
}

static int write_settings(struct error *error)
{
    /* It then acts as it does for a user other than root, and takes the runtime namespace for its
     * namespace. */
    setenv("_CONTAINERS_USERNS_CONFIGURED", "done", true);
    setenv("_CONTAINERS_ROOTLESS_UID", "1", true);
    setenv("_CONTAINERS_ROOTLESS_GID", "1", true);
    setenv("CONTAINERS_CONF", SETTINGS, true);
    return path_write(SETTINGS, 0600,
                      SLICE("[engine]\nlock_type = \"file\"\n[containers]\ndefault_sysctls = []\n"),
                      error);
}

static int add_volume(struct strlist *command, const char *path, struct error *error)
{
    if (strchr(path, ':'))
        return error_set(error, "Podman cannot mount %s, which has a colon", path);
    strlist_adopt(command, alloc_format("--volume=" RUNTIME_NS_ROOT "%s:%s:rslave", path, path));
    return 0;
}

static int add_link(const struct mount_entry *entry, struct error *error)
{
    AUTO_FREE char *path = alloc_format(BACKEND_RUNTIME "%s", entry->target);
    return mounts_link(entry->source, path, error);
}

/* An image has programs of its own. */
static bool is_wanted(const struct spec *spec, const struct mount_entry *entry)
{
    bool is_hosts = entry->kind == MOUNT_LINK ||
                    (entry->kind == MOUNT_SYSTEM && !path_within(entry->target, EMBEDDED_FOLDER));
    return runtime_ns_is_for_code(entry) && !(is_hosts && *spec->runtime);
}

static int add_plan(const struct spec *spec, const struct mount_plan *plan, struct strlist *command,
                    struct error *error)
{
    static const char *const files[] = {EMBEDDED_INIT, EMBEDDED_WORKER,    "/dev/shm",
                                        "/etc/hosts",  "/etc/resolv.conf", "/etc/nsswitch.conf",
                                        "/etc/passwd", "/etc/group"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        add_volume(command, files[i], error);
    for (const struct mount_entry *entry = plan->entries; entry < plan->entries + plan->count;
         entry++) {
        const struct mount_entry *holder = mount_plan_find_holder(plan, entry->target);
        if (!is_wanted(spec, entry) || (holder && is_wanted(spec, holder)))
            continue;
        if ((entry->kind == MOUNT_LINK ? add_link(entry, error)
                                       : add_volume(command, entry->target, error)) < 0)
            return -EIO;
    }
    return 0;
}

static int list_command(const struct spec *spec, const struct mount_plan *plan,
                        const struct strlist *init, struct strlist *command, struct error *error)
{
    strlist_add(command, spec->notes.items[NOTE_PODMAN]);
    strlist_adopt(command, alloc_format("--runtime=%s", spec->notes.items[NOTE_RUNC]));
    strlist_add_all(command, OPTIONS, COUNT_OF(OPTIONS));
    strlist_adopt(command, alloc_format("--workdir=%s", spec->folder));
    strlist_adopt(command, alloc_format("--umask=%04" PRIo64, spec->umask));
    uint64_t size = spec->asked[LIMIT_FILE_SIZE];
    strlist_adopt(command, size ? alloc_format("--ulimit=fsize=%" PRIu64, size)
                                : alloc_string("--ulimit=host"));
    /* Podman's own filter allows new namespaces, in which cgroups could be mounted for writing. */
    if (show_cgroups(error) < 0 || write_variables(spec, error) < 0 || write_settings(error) < 0 ||
        syscalls_export(FILTER, error) < 0 || add_plan(spec, plan, command, error) < 0)
        return -EIO;
    STRLIST_ADD(command, "--rootfs", BACKEND_RUNTIME, EMBEDDED_INIT, INIT_FILTER);
    for (size_t i = 1; i < init->count; i++)
        strlist_add(command, init->items[i]);
    return 0;
}

const struct backend BACKEND_PODMAN = {
    .name = "podman",
    .traits = BACKEND_FORKS | BACKEND_REACHES_HOSTS | BACKEND_TAKES_IMAGES | BACKEND_STARTS_SLOWLY |
              BACKEND_MOUNTS | BACKEND_GROWS_FILES,
    .own_memory = 48 * MIB,
    .own_pids = 48,
    .configure = configure,
    .list_command = list_command,
};
