#include "sandbox/policy/masked_paths.h"

#include "common/os/path.h"
#include "sandbox/policy/config.h"
#include "sandbox/policy/secrets.h"
#include "sandbox/python/cache.h"

#include <fcntl.h>
#include <sys/stat.h>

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
        AUTO_STRLIST links = {0};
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
    AUTO_STRLIST names = path_list(AT_FDCWD, folder);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", folder, names.items[i]);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
            secrets_add(&spec->hidden, path);
        if (levels > 1)
            hide_linked(spec, path, levels - 1);
    }
}

/* The config, the kernelspecs and the cache entries decide the next sandbox's policy. */
static int hide_policy_folders(struct spec *spec, const struct strlist *writable,
                               struct error *error)
{
    AUTO_STRLIST folders = {0};
    AUTO_FREE char *config = config_folder();
    AUTO_FREE char *cache = python_cache_folder();
    if (config)
        strlist_add(&folders, config);
    list_kernelspec_folders(spec, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        if (check_closed(folders.items[i], writable, error) < 0 ||
            hide_folder(spec, folders.items[i], writable, error) < 0)
            return -EINVAL;
        hide_linked(spec, folders.items[i], 2);
    }
    if (!cache)
        return 0;
    return check_closed(cache, writable, error) < 0 ? -EINVAL
                                                    : hide_folder(spec, cache, writable, error);
}

/* They hold keys to run code outside any sandbox, and settings that the server runs as code. */
static int hide_jupyter_folders(struct spec *spec, const struct strlist *writable,
                                struct error *error)
{
    AUTO_STRLIST folders = {0};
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

int masked_paths_plan(struct spec *spec, const struct strlist *given, struct error *error)
{
    for (size_t i = 0; i < given->count; i++)
        secrets_add(&spec->hidden, given->items[i]);
    AUTO_STRLIST writable = {0};
    spec_list_writable(spec, &writable);
    if (check_mounts(spec, &writable, error) < 0 || hide_policy_folders(spec, &writable, error) < 0)
        return -EINVAL;
    return hide_jupyter_folders(spec, &writable, error);
}

bool masked_paths_is_mounted_over(const struct spec *spec, const char *path)
{
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        if (path_within(path, mount[MOUNT_TARGET]) &&
            !path_within(spec->project, mount[MOUNT_TARGET]))
            return true;
    return false;
}

bool masked_paths_covers(const struct spec *spec, const char *path)
{
    return masked_paths_is_mounted_over(spec, path) || is_within_any(path, &spec->hidden) ||
           secrets_include(spec->project, spec->home, path);
}
