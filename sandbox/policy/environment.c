#include "sandbox/policy/environment.h"

#include "common/os/path.h"
#include "sandbox/network/allowlist.h"
#include "sandbox/network/proxy.h"
#include "sandbox/policy/backend.h"
#include "sandbox/python/embedded.h"

#include <inttypes.h>
#include <libgen.h>
#include <sys/random.h>
#include <unistd.h>

/* The layers of sitecustomize.py, each at the path of its environment's prefix. */
#define LAYERS SPEC_KEPT "/packages"
#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* Servers announce themselves under these too. */
#define OWN_NAMES "0.0.0.0," SPEC_HOST_NAME

/* Left alone, each of these starts a thread or a process for every core of the machine. */
static const char *const POOL_SIZES[] = {
    "OMP_NUM_THREADS",     "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",   "BLIS_NUM_THREADS",
    "NUMEXPR_MAX_THREADS", "NUMBA_NUM_THREADS",    "RAYON_NUM_THREADS", "POLARS_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",  "PYTHON_CPU_COUNT",     "GOMAXPROCS",
};

static char **find(const struct strlist *env, const char *entry)
{
    for (size_t i = 0; i < env->count; i++)
        if (!strncmp(env->items[i], entry, strcspn(entry, "=") + 1))
            return &env->items[i];
    return NULL;
}

/* Takes over `entry`, a NAME=VALUE. It replaces an earlier one of that name. */
static void set(struct strlist *env, char *entry)
{
    char **earlier = find(env, entry);
    if (earlier) {
        free(*earlier);
        *earlier = entry;
    } else {
        strlist_adopt(env, entry);
    }
}

static void set_wanted(struct strlist *env, const struct strlist *wanted)
{
    for (size_t i = 0; i < wanted->count; i++) {
        const char *entry = wanted->items[i];
        if (strchr(entry, '='))
            set(env, alloc_string(entry));
        else if (getenv(entry))
            set(env, alloc_format("%s=%s", entry, getenv(entry)));
    }
}

static char *format_path(const struct python *python)
{
    if (python->paths.count < 2)
        return alloc_string("PATH=" SYSTEM_PATH);
    AUTO_FREE char *prefix = path_resolve(python->paths.items[1]);
    AUTO_FREE char *executable = alloc_string(python->executable);
    return alloc_format("PATH=" LAYERS "%s/bin:%s:" SYSTEM_PATH, prefix, dirname(executable));
}

uint32_t environment_draw_seed(void)
{
    uint32_t seed;
    return getrandom(&seed, sizeof seed, 0) < 0 ? (uint32_t)units_date() : seed;
}

static void set_basics(struct spec *spec, const struct python *python, uint32_t seed)
{
    strlist_adopt(&spec->env, format_path(python));
    strlist_adopt(&spec->env, alloc_format("HOME=%s", *spec->link ? spec->link : spec->own_home));
    strlist_adopt(&spec->env, alloc_format("USER=%s", spec->user));
    strlist_adopt(&spec->env, alloc_format("LOGNAME=%s", spec->user));
    strlist_adopt(&spec->env, alloc_format("PYTHONHASHSEED=%u", seed));
    strlist_add(&spec->env, "LANG=C.UTF-8");
    if (getenv("TZ"))
        strlist_adopt(&spec->env, alloc_format("TZ=%s", getenv("TZ")));
    STRLIST_ADD(&spec->env, "XDG_CACHE_HOME=" SPEC_KEPT "/cache", "PIP_DISABLE_PIP_VERSION_CHECK=1",
                "PIP_ROOT_USER_ACTION=ignore");
    /* Or `git status` would write the index, which would then be a change. */
    strlist_add(&spec->env, "GIT_OPTIONAL_LOCKS=0");
    if (access("/bin/bash", X_OK) == 0)
        strlist_add(&spec->env, "SHELL=/bin/bash");
}

/* What libraries write for themselves must not count as a change to the working folder. */
static void set_spare_folders(struct spec *spec)
{
    static const char *const folders[][2] = {{"IPYTHONDIR", ".ipython"},
                                             {"XDG_CONFIG_HOME", ".config"},
                                             {"XDG_DATA_HOME", ".local/share"},
                                             {"XDG_STATE_HOME", ".local/state"}};
    bool holds_home = path_within(spec->home, spec->project);
    const char *spare = holds_home ? SPEC_SPARE_HOME : spec->own_home;
    for (size_t i = 0; (holds_home || *spec->link) && i < COUNT_OF(folders); i++)
        strlist_adopt(&spec->env, alloc_format("%s=%s/%s", folders[i][0], spare, folders[i][1]));
    if (path_within("/tmp", spec->project))
        strlist_add(&spec->env, "TMPDIR=" SPEC_SPARE_TMP);
}

static void set_proxy(struct spec *spec)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strlist_adopt(&spec->env,
                      alloc_format("%s=http://" PROXY_ADDRESS ":%d", names[i], PROXY_PORT));
    /* If "localhost" may also be the host's, the proxy finds out which is meant. */
    const char *loopback = allowlist_names_loopback(&spec->hosts) ? "" : "localhost,127.0.0.1,::1,";
    strlist_adopt(&spec->env, alloc_format("no_proxy=%s" OWN_NAMES, loopback));
    strlist_adopt(&spec->env, alloc_format("NO_PROXY=%s" OWN_NAMES, loopback));
}

static void put_first(struct strlist *env, const char *name, const char *path)
{
    char **given = find(env, name);
    const char *rest = given ? strchr(*given, '=') + 1 : "";
    set(env, alloc_format("%s%s%s%s", name, path, *rest ? ":" : "", rest));
}

void environment_add_from_image(struct spec *spec, const char *entry)
{
    char **own = strchr(entry, '=') ? find(&spec->env, entry) : NULL;
    if (own && !strcmp(*own, "PYTHONPATH=" EMBEDDED_SITE))
        set(&spec->env, alloc_format("%s:%s", *own, strchr(entry, '=') + 1));
    else if (own ? !strcmp(*own, "PATH=" SYSTEM_PATH) : strchr(entry, '=') != NULL)
        set(&spec->env, alloc_string(entry));
}

void environment_add_preload(struct spec *spec, const struct strlist *modules)
{
    AUTO_BUFFER entry = {0};
    buffer_printf(&entry, "%s=", spec->once ? "REDOUBT_PRELOAD_NOW" : "REDOUBT_PRELOAD");
    for (size_t i = 0; i < modules->count; i++)
        buffer_printf(&entry, "%s ", modules->items[i]);
    if (modules->count)
        set(&spec->env, alloc_string(buffer_string(&entry)));
}

void environment_build(struct spec *spec, const struct python *python,
                       const struct spec_extras *extras, const struct strlist *users)
{
    set_basics(spec, python, extras->has_seed ? extras->seed : environment_draw_seed());
    if (extras->once) /* or a run that is stopped loses its output */
        strlist_add(&spec->env, "PYTHONUNBUFFERED=1");
    if (extras->is_warm)
        strlist_add(&spec->env, "REDOUBT_WARM=1");
    if (spec->active_output == ACTIVE_OUTPUT_ISOLATE && !extras->once)
        strlist_add(&spec->env, "REDOUBT_ISOLATED_OUTPUT=1");
    set_spare_folders(spec);
    if (spec->hosts.count)
        set_proxy(spec);
    else
        strlist_add(&spec->env, "PIP_RETRIES=0"); /* or it takes 8 s to find the network off */
    for (size_t i = 0; spec->width && i < COUNT_OF(POOL_SIZES); i++)
        strlist_adopt(&spec->env, alloc_format("%s=%" PRIu64, POOL_SIZES[i], spec->width));
    /* OpenBLAS starts its threads anew after each fork, and they would spin for long. */
    if (spec->forks)
        strlist_add(&spec->env, "OPENBLAS_THREAD_TIMEOUT=16");
    if (spec->gpu)
        set_wanted(&spec->env, &(struct strlist){(char *[]){"CUDA_VISIBLE_DEVICES"}, 1});
    set_wanted(&spec->env, &extras->env);
    set_wanted(&spec->env, users);
    put_first(&spec->env, "PYTHONPATH=", EMBEDDED_SITE);
    if (spec->files == FILES_GUARDED || spec->files == FILES_SCRATCH ||
        (spec->traits & BACKEND_HAS_BROKER))
        put_first(&spec->env, "LD_PRELOAD=", EMBEDDED_OVERLAY);
}
