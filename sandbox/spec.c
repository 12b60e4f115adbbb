#include "sandbox/spec.h"

#include "common/fields.h"
#include "common/path.h"
#include "sandbox/backends/backend.h"
#include "sandbox/config.h"
#include "sandbox/environment.h"
#include "sandbox/init/init.h"
#include "sandbox/payload.h"
#include "sandbox/python/memo.h"
#include "sandbox/secrets.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Stands in for a working folder that cannot be one, when none is wanted anyway. */
#define NO_FOLDER "/work"
/* A process may hold several pools, and there are to be processes besides. */
#define PIDS_PER_POOL_THREAD 8

#define FIELD(kind, name)                                                                          \
    {                                                                                              \
        FIELD_##kind, offsetof(struct spec, name)                                                  \
    }

static const struct field FIELDS[] = {
    FIELD(LIST, command),
    FIELD(LIST, env),
    FIELD(LIST, exposed),
    FIELD(LIST, mounts),
    FIELD(LIST, hosts),
    FIELD(LIST, hidden),
    FIELD(NUMBER, copies),
    FIELD(STRING, folder),
    FIELD(STRING, home),
    FIELD(STRING, user),
    FIELD(STRING, bytecode),
    FIELD(STRING, store),
    FIELD(STRING, lasting),
    FIELD(STRING, layer),
    FIELD(STRING, saved),
    FIELD(NUMBER, save),
    FIELD(NUMBER, limits[LIMIT_TIMEOUT]),
    FIELD(NUMBER, limits[LIMIT_MEMORY]),
    FIELD(NUMBER, limits[LIMIT_DISK]),
    FIELD(NUMBER, limits[LIMIT_FILE_SIZE]),
    FIELD(NUMBER, limits[LIMIT_PIDS]),
    FIELD(NUMBER, limits[LIMIT_CPUS]),
    FIELD(NUMBER, limits[LIMIT_IO]),
    FIELD(NUMBER, backend),
    FIELD(STRING, runtime),
    FIELD(LIST, notes),
    FIELD(LIST, devices),
    FIELD(NUMBER, asked[LIMIT_MEMORY]),
    FIELD(NUMBER, asked[LIMIT_PIDS]),
    FIELD(NUMBER, asked[LIMIT_FILE_SIZE]),
    FIELD(NUMBER, limits_mode),
    FIELD(NUMBER, files),
    FIELD(NUMBER, strip_active_output),
    FIELD(NUMBER, width),
    FIELD(NUMBER, umask),
    FIELD(NUMBER, since),
    FIELD(NUMBER, restarted),
    FIELD(NUMBER, once),
    FIELD(NUMBER, apart),
    {FIELD_END, 0},
};

static bool is_fit(const char *folder)
{
    return strcmp(folder, "/") != 0 && strcmp(folder, "/dev") != 0 &&
           !path_within(folder, "/proc") && !path_within(folder, "/sys");
}

static int find_folders(struct spec *spec, const char *folder, struct error *error)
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
    AUTO_FREE char *home = path_home();
    spec->home = home && strcmp(home, "/") != 0 ? path_resolve(home) : alloc_string("/home/user");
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

static bool is_within_any(const char *path, const struct strlist *places)
{
    for (size_t i = 0; i < places->count; i++)
        if (path_within(path, places->items[i]))
            return true;
    return false;
}

/* An earlier sandbox may have made such a link, to have any place of the host mounted. */
static int check_mounts(const struct spec *spec, const struct strlist *writable,
                        struct error *error)
{
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS) {
        AUTO_STRLIST struct strlist links = {0};
        path_list_links(mount[MOUNT_AS_GIVEN], &links);
        for (size_t i = 0; i < links.count; i += 2) {
            if (!is_within_any(links.items[i], writable))
                continue;
            error_set(error, "--mount: %s is a symbolic link in a folder that cells can write",
                      links.items[i]);
            return error_advise(error, "If it leads where it should, give the real path.");
        }
    }
    return 0;
}

static void add_beneath(struct strlist *paths, const char *folder, const char *name)
{
    if (folder && *folder)
        strlist_adopt(paths, alloc_format("%s/%s", folder, name));
}

/* The variable's value, else `name` in the home folder. */
static char *find_setting_folder(const struct spec *spec, const char *variable, const char *name)
{
    const char *folder = getenv(variable);
    return folder && *folder ? alloc_string(folder) : alloc_format("%s/%s", spec->home, name);
}

static void list_kernelspec_folders(const struct spec *spec, struct strlist *folders)
{
    AUTO_FREE char *data = path_jupyter_data();
    AUTO_FREE char *ipython = find_setting_folder(spec, "IPYTHONDIR", ".ipython");
    const char *given = getenv("JUPYTER_PATH");
    AUTO_FREE char *search_path = alloc_string(given ? given : "");
    add_beneath(folders, data, "kernels");
    add_beneath(folders, ipython, "kernels");
    for (char *rest = search_path, *folder; (folder = strsep(&rest, ":"));)
        add_beneath(folders, folder, "kernels");
}

/* Only what exists can be covered, so a folder that cells could make is made first. */
static int hide_folder(struct spec *spec, const char *folder, const struct strlist *writable,
                       struct error *error)
{
    AUTO_FREE char *real = path_resolve(folder);
    secrets_add(&spec->hidden, folder);
    return is_within_any(real, writable) ? path_make_folders(real, 0700, error) : 0;
}

static int check_closed(const char *folder, const struct strlist *writable, struct error *error)
{
    AUTO_FREE char *real = path_resolve(folder);
    for (size_t i = 0; i < writable->count; i++) {
        if (!path_within(writable->items[i], real))
            continue;
        error_set(error, "cells cannot be given %s to write: it sets the policy of later sandboxes",
                  writable->items[i]);
        return error_advise(error, "Start in another folder, or leave out rw.");
    }
    return 0;
}

/* People keep such files elsewhere and link to them. Two levels reach each kernel.json. */
static void hide_linked(struct spec *spec, const char *folder, int levels)
{
    AUTO_STRLIST struct strlist names = {0};
    path_list(AT_FDCWD, folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", folder, names.items[i]);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
            secrets_add(&spec->hidden, path);
        if (levels > 1)
            hide_linked(spec, path, levels - 1);
    }
}

/* The config, the kernelspecs and the memos decide the next sandbox's policy. */
static int hide_policy_folders(struct spec *spec, const struct strlist *writable,
                               struct error *error)
{
    AUTO_STRLIST struct strlist folders = {0};
    AUTO_FREE char *config = config_folder();
    AUTO_FREE char *memos = memo_folder();
    if (config)
        strlist_add(&folders, config);
    list_kernelspec_folders(spec, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        if (check_closed(folders.items[i], writable, error) < 0 ||
            hide_folder(spec, folders.items[i], writable, error) < 0)
            return -EINVAL;
        hide_linked(spec, folders.items[i], 2);
    }
    if (!memos)
        return 0;
    return check_closed(memos, writable, error) < 0 ? -EINVAL
                                                    : hide_folder(spec, memos, writable, error);
}

/* They hold keys to run code outside any sandbox, and settings that the server runs as code. */
static int hide_jupyter_folders(struct spec *spec, const struct strlist *writable,
                                struct error *error)
{
    AUTO_STRLIST struct strlist folders = {0};
    const char *runtime = getenv("JUPYTER_RUNTIME_DIR");
    AUTO_FREE char *data = path_jupyter_data();
    if (runtime && *runtime)
        strlist_add(&folders, runtime);
    add_beneath(&folders, data, "runtime");
    strlist_adopt(&folders, find_setting_folder(spec, "JUPYTER_CONFIG_DIR", ".jupyter"));
    for (size_t i = 0; i < folders.count; i++)
        if (hide_folder(spec, folders.items[i], writable, error) < 0)
            return -EIO;
    return 0;
}

static void set_command(struct spec *spec, const struct python *python,
                        const struct spec_extras *extras)
{
    if (extras->once && extras->is_warm) {
        const char *const words[] = {INIT_PLAIN_AND_WARM, python->executable, "-c",
                                     "__import__('sys').modules.pop('redoubt_errand').run()"};
        for (size_t i = 0; i < COUNT_OF(words); i++)
            strlist_add(&spec->command, words[i]);
    } else if (extras->once) {
        strlist_add(&spec->command, INIT_PLAIN);
    } else {
        strlist_add(&spec->command, python->executable);
        strlist_add(&spec->command, "-u"); /* which also unbuffers C's stdout */
        strlist_add(&spec->command, PAYLOAD_WORKER);
    }
    strlist_extend(&spec->command, &extras->arguments);
}

int spec_build(struct spec *spec, const struct policy *policy, const struct python *python,
               const struct spec_extras *extras, struct error *error)
{
    *spec = (struct spec){
        .limits_mode = policy->limits_mode,
        .files = policy->files,
        .strip_active_output = policy->strip_active_output,
        .width = find_width(policy->limits),
        .umask = umask(0),
        .since = units_date(),
        .once = extras->once,
        .apart = extras->apart,
        .copies = policy->checkpoints && !extras->once,
        .saved = alloc_string(extras->saved ? extras->saved : ""),
        .bytecode = alloc_string(python->bytecode ? python->bytecode : ""),
        .backend = policy->backend,
        .runtime = alloc_string(""),
        .save = policy->save,
    };
    umask((mode_t)spec->umask);
    memcpy(spec->limits, policy->limits, sizeof spec->limits);
    if (find_folders(spec, extras->folder, error) < 0)
        return -EINVAL;
    const struct passwd *user = getpwuid(getuid());
    spec->user = alloc_string(user ? user->pw_name : "user");
    strlist_extend(&spec->exposed, &python->paths);
    strlist_extend(&spec->mounts, &policy->mounts);
    strlist_extend(&spec->hosts, &policy->hosts);
    set_command(spec, python, extras);
    environment_build(spec, python, extras, &policy->env);
    for (size_t i = 0; i < extras->hidden.count; i++)
        secrets_add(&spec->hidden, extras->hidden.items[i]);
    AUTO_STRLIST struct strlist writable = {0};
    spec_list_writable(spec, &writable);
    if (check_mounts(spec, &writable, error) < 0 || hide_policy_folders(spec, &writable, error) < 0)
        return -EINVAL;
    return hide_jupyter_folders(spec, &writable, error) < 0 ? -EIO
                                                            : backend_equip(spec, policy, error);
}

void spec_adopt(struct spec *spec, const struct spec *takers)
{
    for (size_t i = 0; i < takers->hidden.count; i++)
        if (!strlist_contains(&spec->hidden, takers->hidden.items[i]))
            strlist_add(&spec->hidden, takers->hidden.items[i]);
    free(spec->saved);
    spec->saved = alloc_string(takers->saved);
    spec->limits[LIMIT_TIMEOUT] = takers->limits[LIMIT_TIMEOUT];
    spec->since = takers->since;
}

bool spec_has_overlay(const struct spec *spec)
{
    return spec->files != FILES_RW && spec->files != FILES_NONE;
}

bool spec_hides(const struct spec *spec, const char *path)
{
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        if (path_within(path, mount[MOUNT_TARGET]) &&
            !path_within(spec->folder, mount[MOUNT_TARGET]))
            return true;
    return is_within_any(path, &spec->hidden) || secrets_include(spec->folder, spec->home, path);
}

void spec_list_writable(const struct spec *spec, struct strlist *places)
{
    if (spec->files == FILES_RW)
        strlist_add(places, spec->folder);
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        if (!strcmp(mount[MOUNT_ACCESS], "rw"))
            strlist_add(places, mount[MOUNT_SOURCE]);
}

void spec_free(struct spec *spec)
{
    fields_free(FIELDS, spec);
}

void spec_encode(const struct spec *spec, struct buffer *payload)
{
    fields_encode(FIELDS, spec, payload);
}

bool spec_decode(struct spec *spec, struct slice payload)
{
    *spec = (struct spec){0};
    return fields_decode(FIELDS, spec, payload);
}
