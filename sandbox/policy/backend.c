#include "sandbox/policy/backend.h"

#include "common/os/idmap.h"

bool backend_has_dumps(const struct policy *policy)
{
    unsigned traits = policy->backends[policy->backend]->traits;
    return (traits & BACKEND_FORKS) && !(traits & (BACKEND_IS_NESTED | BACKEND_HAS_BROKER)) &&
           !policy->gpu;
}

int backend_check(const struct policy *policy, struct error *error)
{
    const struct backend *backend = policy->backends[policy->backend];
    const struct {
        bool is_asked;
        enum backend_trait trait;
        const char *flag, *lack;
    } needs[] = {
        {policy->checkpoints, BACKEND_FORKS, "--checkpoints auto", "keeps no forks"},
        {policy->hosts.count > 0, BACKEND_REACHES_HOSTS, "--allow-host", "has no network"},
        {policy->ports.count > 0, BACKEND_REACHES_HOSTS, "--publish", "has no network"},
        {policy->gpu, BACKEND_HAS_DEVICES, "--gpu", "passes no devices in"},
        {policy->image != NULL, BACKEND_TAKES_IMAGES, "--image", "runs no image"},
    };
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (needs[i].is_asked && !(backend->traits & needs[i].trait))
            return error_set(error, "%s: the back end %s %s", needs[i].flag, backend->name,
                             needs[i].lack);
    if (policy->gpu && policy->checkpoints)
        return error_set(error,
                         "--checkpoints auto: with --gpu there are none, since CUDA does not "
                         "outlast a fork");
    return backend->check ? backend->check(policy, error) : 0;
}

int backend_find_python(struct python *python, const struct policy *policy, bool plain,
                        struct error *error)
{
    if (!policy->image)
        return python_find(python, policy->python, plain, error);
    *python =
        (struct python){.executable = alloc_string(policy->python ? policy->python : "python3")};
    return 0;
}

int backend_configure(struct spec *spec, const struct policy *policy, struct error *error)
{
    const struct backend *backend = policy->backends[policy->backend];
    uint64_t *limits = spec->limits;
    spec->traits = backend->traits | (backend->list_command ? BACKEND_IS_NESTED : 0);
    idmap_use_own_ids(backend->traits & BACKEND_HAS_BROKER);
    memcpy(spec->asked, limits, sizeof spec->asked);
    limits[LIMIT_MEMORY] += limits[LIMIT_MEMORY] ? backend->own_memory : 0;
    limits[LIMIT_PIDS] += limits[LIMIT_PIDS] ? backend->own_pids : 0;
    if (backend->traits & BACKEND_GROWS_FILES)
        limits[LIMIT_FILE_SIZE] = 0;
    int result = backend->configure ? backend->configure(spec, policy, error) : 0;
    if (result < 0)
        error_wrap(error, "--backend %s", backend->name);
    return result;
}
