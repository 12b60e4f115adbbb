/* gVisor: runsc answers the code's system calls, under an OCI bundle that is made from the spec. */
#include "common/os/path.h"
#include "sandbox/backends/backends.h"
#include "sandbox/backends/dependencies.h"
#include "sandbox/backends/runtime_ns.h"

#include <jansson.h>

/* Tasks of the host that runsc may need for one process of the code. 7 to 14 were measured. */
enum { TASKS_PER_PROCESS = 16, MOST_TASKS = 1 << 22 /* that pids.max takes */ };

static int configure(struct spec *spec, const struct policy *policy, struct error *error)
{
    (void)policy;
    spec->limits[LIMIT_PIDS] += spec->asked[LIMIT_PIDS] * (TASKS_PER_PROCESS - 1);
    spec->limits[LIMIT_PIDS] = LESSER(spec->limits[LIMIT_PIDS], MOST_TASKS);
    char *runsc = dependencies_find_program(spec, "runsc", "runsc", error);
    if (runsc)
        strlist_adopt(&spec->notes, runsc);
    return runsc ? 0 : -ENOENT;
}

/* NULL if one of them is not UTF-8. */
static json_t *to_array(const struct strlist *words)
{
    json_t *array = json_array();
    for (size_t i = 0; i < words->count; i++) {
        if (json_array_append_new(array, json_string(words->items[i])) < 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static void add_rlimit(json_t *rlimits, const char *type, uint64_t value)
{
    if (value)
        json_array_append_new(rlimits, json_pack("{s:s, s:I, s:I}", "type", type, "soft",
                                                 (json_int_t)value, "hard", (json_int_t)value));
}

static json_t *list_rlimits(const struct spec *spec)
{
    json_t *rlimits = json_array();
    add_rlimit(rlimits, "RLIMIT_FSIZE", spec->asked[LIMIT_FILE_SIZE]);
    add_rlimit(rlimits, "RLIMIT_NPROC", spec->asked[LIMIT_PIDS]);
    return rlimits;
}

/*
 * The root is looked up anew at each use, so that the host's changes and the replay overlay show.
 * What never changes is mounted again on top, where gVisor may keep what it has read.
 */
static json_t *list_mounts(const struct mount_plan *plan)
{
    json_t *mounts = json_pack("[{s:s, s:s}, {s:s, s:s}]", "destination", "/proc", "type", "proc",
                               "destination", "/dev/shm", "type", "tmpfs");
    for (const struct mount_entry *entry = plan->entries; entry < plan->entries + plan->count;
         entry++) {
        AUTO_FREE char *source = alloc_format(RUNTIME_NS_ROOT "%s", entry->target);
        if (runtime_ns_is_constant(plan, entry) ||
            path_within(entry->target, "/sys/devices/system/cpu"))
            json_array_append_new(mounts, json_pack("{s:s, s:s, s:s, s:[s, s]}", "destination",
                                                    entry->target, "type", "bind", "source", source,
                                                    "options", "rbind", "ro"));
    }
    return mounts;
}

static int list_command(const struct spec *spec, const struct mount_plan *plan,
                        const struct strlist *init, struct strlist *command, struct error *error)
{
    json_auto_t *bundle = json_pack(
        "{s:s, s:s, s:{s:s}, s:o, s:{s:{s:i, s:i}, s:o, s:o, s:s, s:o, s:{}, s:b}, s:{s:s}}",
        "ociVersion", "1.0.0", "hostname", "redoubt", "root", "path", RUNTIME_NS_ROOT, "mounts",
        list_mounts(plan), "process", "user", "uid", 0, "gid", 0, "args", to_array(init), "env",
        to_array(&spec->env), "cwd", spec->folder, "rlimits", list_rlimits(spec), "capabilities",
        "noNewPrivileges", true, "linux", "rootfsPropagation", "rslave");
    if (!bundle)
        return error_set(error, "gVisor takes only UTF-8 in paths, arguments and variables");
    if (json_dump_file(bundle, RUNTIME_NS_FOLDER "/config.json", 0) < 0)
        return error_errno(error, "cannot write the bundle");
    STRLIST_ADD(command, spec->notes.items[0], ("--root=" RUNTIME_NS_FOLDER "/state"), "--rootless",
                "--ignore-cgroups", "--platform=ptrace", "--network=none", "--file-access=shared",
                "--file-access-mounts=exclusive", "run", ("--bundle=" RUNTIME_NS_FOLDER),
                "redoubt");
    return 0;
}

const struct backend BACKEND_GVISOR = {
    .name = "gvisor",
    .traits = BACKEND_STARTS_SLOWLY | BACKEND_MOUNTS | BACKEND_GROWS_FILES | BACKEND_NEEDS_WRITES,
    .own_memory = 64 * MIB,
    .own_pids = 128,
    .configure = configure,
    .list_command = list_command,
};
