/* Makes a spec from a policy: spec_build. */
#include "common/os/path.h"
#include "sandbox/init/init.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/environment.h"
#include "sandbox/policy/gpu.h"
#include "sandbox/policy/ipython_dir.h"
#include "sandbox/policy/masked_paths.h"
#include "sandbox/policy/project.h"
#include "sandbox/python/embedded.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

/* Stands in for a working folder that cannot be one, when none is wanted anyway. */
#define NO_FOLDER "/work"
/* A process may hold several pools, and there are to be processes besides. */
#define PIDS_PER_POOL_THREAD 8

static bool is_fit(const char *folder)
{
    return strcmp(folder, "/") != 0 && strcmp(folder, "/dev") != 0 &&
           !path_within(folder, "/proc") && !path_within(folder, "/sys");
}

static int find_folders(struct spec *spec, const struct policy *policy, const char *folder,
                        struct error *error)
{
    spec->folder = realpath(folder, NULL);
    /* An empty folder must not cover the programs either. */
    if (spec->files == FILES_NONE &&
        (!spec->folder || !is_fit(spec->folder) || path_within(spec->folder, "/usr") ||
         path_within(spec->folder, "/etc"))) {
        free(spec->folder);
        spec->folder = alloc_string(NO_FOLDER);
    }
    if (!spec->folder)
        return error_errno(error, "cannot find the working folder");
    if (!is_fit(spec->folder)) {
        error_set(error, "%s cannot be the working folder: cells would see the whole system",
                  spec->folder);
        return error_advise(error, "Start in the folder of the notebook, or give --files none.");
    }
    if (!(spec->project = project_choose(policy, spec->folder, error)))
        return -EINVAL;
    if (!is_fit(spec->project))
        return error_set(error, "--project: with %s, cells would see the whole system",
                         spec->project);
    AUTO_FREE char *home = path_home();
    spec->home = home && strcmp(home, "/") != 0 ? path_resolve(home) : alloc_string("/home/user");
    /* Or a write to `..` would vanish into it. */
    AUTO_FREE char *parent = path_parent(spec->project);
    bool moves = spec_refuses_stray_writes(spec) && !strcmp(parent, spec->home);
    spec->own_home = alloc_string(moves ? SPEC_SPARE_HOME : spec->home);
    return 0;
}

static uint64_t find_width(const uint64_t *limits)
{
    uint64_t cores = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t width = limits[LIMIT_CPUS] ? (limits[LIMIT_CPUS] + 999) / 1000 : cores;
    if (limits[LIMIT_PIDS])
        width = LESSER(width, GREATER(limits[LIMIT_PIDS] / PIDS_PER_POOL_THREAD, 1));
    return width < cores ? width : 0;
}

static void set_command(struct spec *spec, const struct python *python,
                        const struct spec_extras *extras)
{
    if (extras->once && extras->is_warm) {
        STRLIST_ADD(&spec->command, INIT_PLAIN_AND_WARM, python->executable, "-c",
                    "__import__('sys').modules.pop('redoubt_launch').run()");
    } else if (extras->once) {
        strlist_add(&spec->command, INIT_PLAIN);
    } else {
        strlist_add(&spec->command, python->executable);
        strlist_add(&spec->command, "-u"); /* which also unbuffers C's stdout */
        strlist_add(&spec->command, EMBEDDED_WORKER);
    }
    strlist_extend(&spec->command, &extras->arguments);
}

int spec_build(struct spec *spec, const struct policy *policy, const struct python *python,
               const struct spec_extras *extras, struct error *error)
{
    *spec = (struct spec){
        .limits_mode = policy->limits_mode,
        .files = policy->files,
        .active_output = policy->active_output,
        .width = find_width(policy->limits),
        .umask = umask(0),
        .since = units_date(),
        .once = extras->once,
        .is_warm = extras->is_warm,
        .apart = extras->apart,
        .forked = extras->forked,
        .imported = alloc_string(extras->imported ? extras->imported : ""),
        .template = alloc_string(extras->template ? extras->template : ""),
        .link = extras->link ? path_normal(extras->link) : alloc_string(""),
        .shares = policy->profile != PROFILE_AGENT,
        .forks = policy->checkpoints && !extras->once,
        .saved = alloc_string(extras->saved ? extras->saved : ""),
        .bytecode = alloc_string(python->bytecode ? python->bytecode : ""),
        .backend = policy->backend,
        .traits = policy->backends[policy->backend]->traits,
        .runtime = alloc_string(""),
        .save = policy->save,
    };
    umask((mode_t)spec->umask);
    memcpy(spec->limits, policy->limits, sizeof spec->limits);
    if (find_folders(spec, policy, extras->folder, error) < 0)
        return -EINVAL;
    const struct passwd *user = getpwuid(getuid());
    spec->user = alloc_string(user ? user->pw_name : "user");
    strlist_extend(&spec->exposed, &python->paths);
    strlist_extend(&spec->mounts, &policy->mounts);
    strlist_extend(&spec->hosts, &policy->hosts);
    strlist_extend(&spec->ports, &policy->ports);
    if (policy->gpu && gpu_show(spec, error) < 0)
        return -ENOENT;
    if (policy->ipython_dir && *policy->ipython_dir && !extras->once)
        ipython_dir_show(policy->ipython_dir, spec);
    set_command(spec, python, extras);
    environment_build(spec, python, extras, &policy->env);
    if (!extras->is_warm)
        environment_add_preload(spec, &policy->preload);
    int result = masked_paths_plan(spec, &extras->hidden, error);
    return result < 0 ? result : backend_configure(spec, policy, error);
}
