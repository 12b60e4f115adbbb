/* `redoubt install`: tries the sandbox, then writes a kernelspec. */
#include "common/embed.h"
#include "common/name.h"
#include "common/os/path.h"
#include "common/os/program.h"
#include "kernel/cli/command.h"
#include "kernel/cli/installed_flags.h"
#include "kernel/oneshot/start_probe.h"
#include "sandbox/network/endpoint.h"
#include "sandbox/policy/backend.h"

#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

#define DEFAULT_NAME "redoubt"
#define CLUSTER_NAME "redoubt-cluster"

EMBED(kernel_json, "kernelspec/kernel.json")
EMBED(logo_svg, "kernelspec/logo-svg.svg")
EMBED(logo_32, "kernelspec/logo-32x32.png")
EMBED(logo_64, "kernelspec/logo-64x64.png")

enum { OPTION_USER, OPTION_PREFIX, OPTION_NAME, OPTION_CLUSTER, OPTION_STATE };

static const struct option OPTIONS[] = {
    [OPTION_USER] = {"user", 0, NULL, "install for this user (the default)"},
    [OPTION_PREFIX] = {"prefix", 0, "DIR",
                       "install under DIR/share/jupyter, as for an environment"},
    [OPTION_NAME] = {"name", 0, "NAME",
                     "the kernel's name (default: " DEFAULT_NAME ", or " CLUSTER_NAME ")"},
    [OPTION_CLUSTER] = {"cluster", 0, "ADDRESS",
                        "start it on this Ray cluster: HOST:PORT, or auto"},
    [OPTION_STATE] = {"state", 0, "DIR", "with --cluster: a folder of all nodes, for its journal"},
    {NULL, 0, NULL, NULL},
};

static bool is_cluster_address(const char *text)
{
    struct endpoint head;
    return !strcmp(text, "auto") || (endpoint_parse(&head, slice_of(text)) && head.port);
}

static int check_options(const struct arguments *arguments, const char *name, struct error *error)
{
    const char *prefix = arguments->values[OPTION_PREFIX];
    if (prefix && arguments->values[OPTION_USER])
        return error_set(error, "give --user or --prefix, not both");
    if (prefix && !*prefix)
        return error_set(error, "--prefix: the path is empty");
    const char *cluster = arguments->values[OPTION_CLUSTER];
    const char *state = arguments->values[OPTION_STATE];
    if (cluster && !is_cluster_address(cluster))
        return error_set(error, "--cluster: give the head's HOST:PORT or auto, not '%s'", cluster);
    if (state && (!cluster || *state != '/'))
        return error_set(error, "--state needs --cluster, and an absolute path");
    return name_check(name, error) < 0 ? error_wrap(error, "--name") : 0;
}

static char *find_folder(const struct arguments *arguments, const char *name)
{
    const char *prefix = arguments->values[OPTION_PREFIX];
    AUTO_FREE char *expanded = prefix ? path_expand(prefix) : NULL;
    AUTO_FREE char *base = prefix ? path_absolute(expanded) : path_jupyter_data();
    return base ? alloc_format("%s%s/kernels/%s", base, prefix ? "/share/jupyter" : "", name)
                : NULL;
}

/* With its paths in full. */
static char *spell_mount(const char *assignment)
{
    struct policy alone = {0};
    char **mount = policy_apply(&alone, assignment, ERROR_IGNORED) == 0 ? alone.mounts.items : NULL;
    char *flag = mount ? alloc_format("--mount=%s:%s:%s", mount[MOUNT_SOURCE], mount[MOUNT_TARGET],
                                      mount[MOUNT_ACCESS])
                       : alloc_format("--%s", assignment);
    policy_free(&alone);
    return flag;
}

/*
 * Paths are written in full, since Jupyter may start in any other folder and environment. `python`
 * is NULL if each node of a cluster is to take its own.
 */
static void list_command(struct strlist *argv, const struct arguments *arguments,
                         const char *python)
{
    strlist_adopt(argv, program_find(PROGRAM_NAME));
    strlist_add(argv, "kernel");
    if (python)
        strlist_adopt(argv, alloc_format("--python=%s", python));
    for (char **flag = arguments->policy_flags.items; flag && *flag; flag++) {
        struct slice name = {*flag, strcspn(*flag, "=")};
        if (!slice_equals(name, "python"))
            strlist_adopt(argv, slice_equals(name, "mount") ? spell_mount(*flag)
                                                            : alloc_format("--%s", *flag));
    }
    strlist_extend(argv, &arguments->ipython);
    /* VS Code removes the placeholder and the argument before it. */
    strlist_add(argv, "-f");
    strlist_add(argv, "{connection_file}");
}

static int add_provisioner(json_t *spec, const struct arguments *arguments, struct error *error)
{
    json_t *entry =
        json_pack("{sss{ssss*}}", "provisioner_name", "redoubt-ray", "config", "address",
                  arguments->values[OPTION_CLUSTER], "state", arguments->values[OPTION_STATE]);
    if (json_object_set_new(json_object_get(spec, "metadata"), "kernel_provisioner", entry) < 0)
        return error_set(error,
                         "a kernelspec cannot hold a --cluster or --state that is not UTF-8");
    return 0;
}

static char *make_spec(const struct arguments *arguments, const char *python, const char *name,
                       struct error *error)
{
    struct slice template = embedded_kernel_json();
    json_auto_t *spec = json_loadb(template.data, template.size, 0, NULL);
    if (strcmp(name, DEFAULT_NAME) != 0)
        json_object_set_new(
            spec, "display_name",
            json_sprintf("Python (Redoubt: %s)", strcmp(name, CLUSTER_NAME) ? name : "cluster"));
    if (arguments->values[OPTION_CLUSTER] && add_provisioner(spec, arguments, error) < 0)
        return NULL;
    json_t *words = json_object_get(spec, "argv");
    json_array_clear(words);
    AUTO_STRLIST argv = {0};
    list_command(&argv, arguments, python);
    for (size_t i = 0; i < argv.count; i++) {
        if (json_array_append_new(words, json_string(argv.items[i])) < 0) {
            error_set(error, "a kernelspec cannot hold '%s', which is not UTF-8", argv.items[i]);
            return NULL;
        }
    }
    AUTO_FREE char *text = json_dumps(spec, JSON_INDENT(2));
    return alloc_format("%s\n", text);
}

static int write_files(const char *folder, const char *spec, struct error *error)
{
    const struct {
        const char *name;
        struct slice contents;
    } files[] = {
        {"logo-svg.svg", embedded_logo_svg()},
        {"logo-32x32.png", embedded_logo_32()},
        {"logo-64x64.png", embedded_logo_64()},
        {"kernel.json", slice_of(spec)},
    };
    int result = path_make_folders(folder, 0755, error);
    for (size_t i = 0; result == 0 && i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", folder, files[i].name);
        result = path_replace(path, 0644, files[i].contents, error);
    }
    AUTO_FREE char *packaged = installed_flags_find_folder();
    AUTO_FREE char *real = path_resolve(folder);
    AUTO_FREE char *copy = path_join(folder, INSTALLED_FLAGS_FILE);
    bool needs_copy = result == 0 && !strcmp(real, packaged);
    return needs_copy ? path_replace(copy, 0644, slice_of(spec), error) : result;
}

/*
 * In an environment, Jupyter takes its kernel over the user's of the same name, and the new policy
 * would not hold. So the one that pip has installed is replaced too, and any other is pointed out.
 */
static void settle_rivals(const struct arguments *arguments, const char *name, const char *spec)
{
    AUTO_FREE char *own = python_find_own_environment();
    AUTO_STRLIST prefixes = {0}, seen = {0};
    if (!arguments->values[OPTION_PREFIX])
        python_list_environments(&prefixes);
    for (size_t i = 0; i < prefixes.count; i++) {
        AUTO_FREE char *prefix = path_resolve(prefixes.items[i]);
        AUTO_FREE char *folder = alloc_format("%s/share/jupyter/kernels/%s", prefix, name);
        if (access(folder, F_OK) < 0 || strlist_contains(&seen, prefix))
            continue;
        strlist_add(&seen, prefix);
        bool is_pips = own && !strcmp(prefix, own) && !strcmp(name, DEFAULT_NAME);
        if (is_pips && write_files(folder, spec, ERROR_IGNORED) == 0)
            printf("It also replaces the one in %s.\n", folder);
        else
            log_line("Jupyter may take the kernel in %s instead, with its own policy.\n"
                     "Choose another --name, or replace that one with --prefix %s",
                     folder, prefix);
    }
}

/* Nothing is tried, since the sandbox that matters is on another machine. */
static int install_for_cluster(struct arguments *arguments, const char *name, const char *folder,
                               struct error *error)
{
    AUTO_FREE char *spec = make_spec(arguments, arguments->policy.python, name, error);
    if (!spec || write_files(folder, spec, error) < 0)
        return -EINVAL;
    printf("Installed the kernel '%s' in %s\n"
           "Jupyter lists it if its own Python has the package redoubt, and needs Ray there too.\n"
           "Without --cpus and --memory, each kernel gets 1 CPU and 2 GiB of its node.\n",
           name, folder);
    settle_rivals(arguments, name, spec);
    return EXIT_SUCCESS;
}

static int install(struct arguments *arguments, const struct python *python, const char *name,
                   const char *folder, struct error *error)
{
    AUTO_FREE char *spec = make_spec(arguments, python->executable, name, error);
    if (!spec || start_probe_run(&arguments->policy, python, &arguments->ipython, error) < 0 ||
        write_files(folder, spec, error) < 0)
        return -EINVAL;
    AUTO_BUFFER policy = {0};
    policy_describe(&arguments->policy, &policy);
    printf("The sandbox works. Installed the kernel '%s' in %s\n  python    %s\n%s", name, folder,
           python->executable, buffer_string(&policy));
    settle_rivals(arguments, name, spec);
    return EXIT_SUCCESS;
}

static int run(struct arguments *arguments, struct error *error)
{
    bool cluster = arguments->values[OPTION_CLUSTER] != NULL;
    const char *name = arguments->values[OPTION_NAME];
    if (!name)
        name = cluster ? CLUSTER_NAME : DEFAULT_NAME;
    if (check_options(arguments, name, error) < 0) {
        log_line("%s", error->text);
        return EXIT_USAGE;
    }
    AUTO_FREE char *folder = find_folder(arguments, name);
    if (!folder)
        return error_set(error, "there is no home folder to install into; give --prefix DIR");
    if (cluster)
        return install_for_cluster(arguments, name, folder, error);
    struct python python;
    if (backend_find_python(&python, &arguments->policy, false, error) < 0)
        return -ENOENT;
    int result = install(arguments, &python, name, folder, error);
    python_free(&python);
    return result;
}

const struct command COMMAND_INSTALL = {
    .name = "install",
    .usage = "[--user | --prefix DIR] [--name NAME] [--cluster ADDRESS [--state DIR]] [POLICY]",
    .summary = "Try the sandbox, then tell Jupyter about the kernel.",
    .options = OPTIONS,
    .takes = TAKES_POLICY | TAKES_IPYTHON,
    .run = run,
};
