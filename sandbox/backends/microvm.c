/* A microVM: the code runs on a kernel of its own, and sees the runtime namespace's root through
 * the monitor. */
#include "common/os/path.h"
#include "sandbox/backends/backends.h"
#include "sandbox/backends/dependencies.h"
#include "sandbox/backends/guest_initramfs.h"
#include "sandbox/backends/guest_kernel.h"
#include "sandbox/backends/runtime_ns.h"
#include "sandbox/backends/vmm.h"
#include "sandbox/init/init.h"
#include "sandbox/python/embedded.h"

#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#define INITRAMFS RUNTIME_NS_FOLDER "/initramfs"
#define LEAST_MEMORY (64 * MIB)
/* The guest's kernel takes this, and one part in so many of the rest for its tables of pages. */
#define KERNEL_MEMORY (96 * MIB)
#define KERNEL_PARTS 32

static int check_architecture(struct error *error)
{
    struct utsname host;
    if (uname(&host) == 0 && strcmp(host.machine, "x86_64") != 0)
        return error_set(error, "--backend microvm: it needs x86-64, and this is %s", host.machine);
    return 0;
}

static bool is_the_guests(const char *path)
{
    return path_within(path, "/dev") || path_within(path, "/sys");
}

static int check(const struct policy *policy, struct error *error)
{
    uint64_t file_size = policy->limits[LIMIT_FILE_SIZE];
    if (policy->limits[LIMIT_MEMORY] < LEAST_MEMORY)
        return error_set(error, "--memory: the back end microvm needs a limit, of at least %s",
                         units_size(LEAST_MEMORY).text);
    /* The limit holds for the monitor too, and so does not rest on the guest's kernel. */
    if (file_size && file_size < GUEST_INITRAMFS_MAX_SIZE)
        return error_set(error, "--file-size: the back end microvm needs at least %s to start",
                         units_size(GUEST_INITRAMFS_MAX_SIZE).text);
    for (char **mount = policy->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        if (is_the_guests(mount[MOUNT_TARGET]))
            return error_set(error, "--mount: with the back end microvm, %s is the guest's own",
                             mount[MOUNT_TARGET]);
    return check_architecture(error);
}

static int prepare(const char *folder, struct error *error)
{
    return check_architecture(error) < 0 ? -EINVAL : guest_kernel_prepare(folder, error);
}

static int configure(struct spec *spec, const struct policy *policy, struct error *error)
{
    (void)policy;
    if (is_the_guests(spec->folder))
        return error_set(error, "%s cannot be the working folder: the guest has its own /dev",
                         spec->folder);
    spec->limits[LIMIT_MEMORY] += spec->asked[LIMIT_MEMORY] / KERNEL_PARTS;
    int result = vmm_configure(spec, error);
    return result < 0 ? result : dependencies_use_prepared(spec, BACKEND_MICROVM.name, error);
}

static bool holds(const char *folder, const char *name)
{
    AUTO_FREE char *path = alloc_format("%s/%s", folder, name);
    return access(path, F_OK) == 0;
}

/* It changes as seldom as /usr. Sources that `pip install -e` points to do not count. */
static bool is_environment(const struct spec *spec, const struct mount_plan *plan,
                           const struct mount_entry *entry)
{
    return entry->kind == MOUNT_READABLE && strlist_contains(&spec->exposed, entry->target) &&
           !is_the_guests(entry->target) && !mount_plan_holds_others(plan, entry) &&
           (holds(entry->target, "pyvenv.cfg") || holds(entry->target, "conda-meta"));
}

static void list_constants(const struct spec *spec, const struct mount_plan *plan,
                           struct strlist *paths)
{
    strlist_add(paths, EMBEDDED_WORKER);
    for (const struct mount_entry *entry = plan->entries; entry < plan->entries + plan->count;
         entry++)
        if (runtime_ns_is_constant(plan, entry) || is_environment(spec, plan, entry))
            strlist_add(paths, entry->target);
}

static int write_initramfs(const struct spec *spec, const struct mount_plan *plan,
                           const struct strlist *init, struct error *error)
{
    AUTO_STRLIST modules = {0};
    AUTO_STRLIST constants = {0};
    struct rlimit open_files = {0};
    guest_kernel_list_modules(BACKEND_RUNTIME, &modules);
    list_constants(spec, plan, &constants);
    getrlimit(RLIMIT_NOFILE, &open_files);
    const struct guest_config config = {
        .modules = modules,
        .constants = constants,
        .command = *init,
        .env = spec->env,
        .folder = spec->folder,
        .umask = spec->umask,
        .memory = spec->asked[LIMIT_MEMORY],
        .pids = spec->asked[LIMIT_PIDS],
        .file_size = spec->asked[LIMIT_FILE_SIZE],
        .open_files = open_files.rlim_cur,
        .most_open_files = open_files.rlim_max,
    };
    return guest_initramfs_write(INITRAMFS, &config, error);
}

static int list_command(const struct spec *spec, const struct mount_plan *plan,
                        const struct strlist *init, struct strlist *command, struct error *error)
{
    uint64_t memory = spec->asked[LIMIT_MEMORY];
    const struct machine machine = {
        .kernel = BACKEND_RUNTIME "/" GUEST_KERNEL_FILE,
        .initramfs = INITRAMFS,
        .arguments = INIT_GUEST,
        .root = RUNTIME_NS_ROOT,
        .memory = memory + memory / KERNEL_PARTS + KERNEL_MEMORY,
        .processors = spec->width ? spec->width : (uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
    };
    /* At the disk limit the monitor's writes are to fail, and not to end it. */
    signal(SIGXFSZ, SIG_IGN);
    vmm_list_command(spec, &machine, command);
    return write_initramfs(spec, plan, init, error);
}

const struct backend BACKEND_MICROVM = {
    .name = "microvm",
    .traits = BACKEND_STARTS_SLOWLY | BACKEND_TELLS_HITS | BACKEND_HAS_CONSOLE,
    .defaults = (const char *const[]){"memory=2G", NULL},
    .own_memory = KERNEL_MEMORY + VMM_MEMORY,
    .own_pids = VMM_PIDS,
    .check = check,
    .prepare = prepare,
    .configure = configure,
    .list_command = list_command,
};
