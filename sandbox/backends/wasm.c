/*
 * WebAssembly: the code runs in Pyodide, on Node. It can call Node, so Node is the command of the
 * native sandbox's init. worker/wasm has the adapter, which stands in for `python` there.
 */
#include "common/embed.h"
#include "sandbox/backends/backends.h"
#include "sandbox/backends/dependencies.h"
#include "sandbox/init/init.h"
#include "sandbox/python/embedded.h"

/* The adapter reaches into Pyodide, so the version is exact. */
#define PYODIDE "pyodide@314.0.8"
/* Pyodide can address 4 GiB. With a limit near that, a runaway would not meet the limit. */
#define MAX_MEMORY (3072 * MIB)
/* Pyodide has its standard library here. */
#define OWN_FOLDER "/lib"

EMBED(prepare, "worker/wasm/prepare.mjs")

static int check(const struct policy *policy, struct error *error)
{
    if (policy->limits[LIMIT_MEMORY] > MAX_MEMORY)
        return error_set(error, "--memory: the back end wasm can use at most %s",
                         units_size(MAX_MEMORY).text);
    for (char **mount = policy->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        if (!strcmp(mount[MOUNT_TARGET], OWN_FOLDER))
            return error_set(error, "--mount: the back end wasm needs " OWN_FOLDER " for itself");
    return 0;
}

static int prepare(const char *folder, struct error *error)
{
    AUTO_FREE char *node = dependencies_find_program(NULL, "node", "nodejs npm", error);
    AUTO_FREE char *npm = node ? dependencies_find_program(NULL, "npm", "npm", error) : NULL;
    if (!npm)
        return -ENOENT;
    AUTO_FREE char *script = slice_copy(embedded_prepare());
    const char *const install[] = {
        npm,          "install",   "--prefix", folder, "--ignore-scripts",
        "--no-audit", "--no-fund", PYODIDE,    NULL};
    const char *const compile[] = {node, "--input-type=module", "--eval", script, folder, NULL};
    return dependencies_run(install, NULL, error) < 0 ? -EIO
                                                      : dependencies_run(compile, NULL, error);
}

/* Returns the index in the native command of the words that the adapter takes over. */
static int find_arguments(const struct spec *spec, struct error *error)
{
    if (!spec->once)
        return 3; /* after PYTHON -u WORKER */
    char *const *words = spec->command.items + 1;
    size_t count = spec->command.count - 1;
    if (count >= 2 && spec->exposed.count && !strcmp(words[0], spec->exposed.items[0]) &&
        (words[1][0] != '-' || (count > 2 && !strcmp(words[1], "-c"))))
        return 2; /* after init's flag and PYTHON */
    error_set(error, "-- COMMAND: it runs only Python code, and no programs");
    return error_advise(error, "Give a FILE, - or -c CODE, or choose another back end.");
}

static void add_place(struct strlist *command, const char *path)
{
    strlist_adopt(command, alloc_format("--place=%s", path));
}

/* The adapter passes over those that this sandbox does not have. */
static void add_places(struct strlist *command, const struct spec *spec)
{
    const char *const places[] = {spec->project,  spec->own_home,  "/tmp",
                                  SPEC_SPARE_TMP, SPEC_SPARE_HOME, SPEC_SAVED,
                                  SPEC_KEPT,      EMBEDDED_WORKER, EMBEDDED_CODE};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        add_place(command, places[i]);
    add_place(command, "/usr/share/zoneinfo");
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        add_place(command, mount[MOUNT_TARGET]);
}

/* The packages of the host's Python, without its standard library. */
static void add_libraries(struct strlist *command, const struct spec *spec)
{
    for (size_t i = 0; i < spec->exposed.count; i++) {
        const char *name = basename(spec->exposed.items[i]);
        if (!strcmp(name, "site-packages") || !strcmp(name, "dist-packages"))
            strlist_adopt(command, alloc_format("--library=%s", spec->exposed.items[i]));
    }
}

static void replace_command(struct spec *spec, const char *node, size_t first_argument)
{
    struct strlist command = {0};
    if (spec->once)
        strlist_add(&command, INIT_PLAIN_AND_WARM); /* a cold one has to say when it is ready too */
    strlist_add(&command, node);
    STRLIST_ADD(&command, EMBEDDED_ADAPTER "/main.mjs", "--runtime=" BACKEND_RUNTIME);
    if (spec->once)
        strlist_add(&command, "--once");
    add_places(&command, spec);
    add_libraries(&command, spec);
    strlist_add(&command, "--");
    for (size_t i = first_argument; i < spec->command.count; i++)
        strlist_add(&command, spec->command.items[i]);
    strlist_free(&spec->command);
    spec->command = command;
}

static int configure(struct spec *spec, const struct policy *policy, struct error *error)
{
    (void)policy;
    int first_argument = find_arguments(spec, error);
    if (first_argument < 0)
        return -EINVAL;
    AUTO_FREE char *node = dependencies_find_program(spec, "node", "nodejs npm", error);
    if (!node)
        return -ENOENT;
    replace_command(spec, node, (size_t)first_argument);
    return dependencies_use_prepared(spec, BACKEND_WASM.name, error);
}

const struct backend BACKEND_WASM = {
    .name = "wasm",
    .traits = BACKEND_STARTS_SLOWLY | BACKEND_NEEDS_ADAPTER,
    .defaults = (const char *const[]){"memory=2G", NULL},
    .own_memory = 192 * MIB,
    .own_pids = 16, /* Node's threads */
    .check = check,
    .prepare = prepare,
    .configure = configure,
};
