#include "sandbox/policy/ipython_dir.h"

#include "common/os/path.h"

#include <fcntl.h>
#include <sys/stat.h>

#define SHOWN "/run/redoubt/ipython"
#define STARTUP IPYTHON_PROFILE "/startup"
#define MAX_SETTINGS_SIZE (1 * MIB)

static bool is_code(const char *path)
{
    const char *ending = strrchr(path, '.');
    return ending && (!strcmp(ending, ".py") || !strcmp(ending, ".ipy"));
}

static bool is_settings(const char *name)
{
    return slice_is_among(slice_of(name), "ipython_config.py ipython_kernel_config.py "
                                          "ipython_config.json ipython_kernel_config.json");
}

/* Adds the path from `folder` of each, and its real one. Such files are often links. */
static void list_files(const char *folder, const char *part, bool (*is_wanted)(const char *),
                       struct strlist *pairs)
{
    AUTO_FREE char *place = path_join(folder, part);
    AUTO_STRLIST names = path_list(AT_FDCWD, place);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(place, names.items[i]);
        AUTO_FREE char *real = is_wanted(path + strlen(place) + 1) ? realpath(path, NULL) : NULL;
        struct stat status;
        if (real && (is_code(real) || is_settings(basename(real))) && stat(real, &status) == 0 &&
            S_ISREG(status.st_mode))
            STRLIST_ADD(pairs, path_beneath(path, folder), real);
    }
}

void ipython_dir_show(const char *folder, struct spec *spec)
{
    AUTO_STRLIST pairs = {0};
    list_files(folder, IPYTHON_PROFILE, is_settings, &pairs);
    list_files(folder, STARTUP, is_code, &pairs);
    list_files(folder, "extensions", is_code, &pairs);
    for (size_t i = 0; i < pairs.count; i += 2) {
        AUTO_FREE char *target = path_join(SHOWN, pairs.items[i]);
        STRLIST_ADD(&spec->mounts, pairs.items[i + 1], target, "ro", pairs.items[i + 1]);
    }
}

/* `ipython profile create` writes files of comments. */
static bool has_effect(const char *path)
{
    AUTO_BUFFER text = {0};
    path_read(path, MAX_SETTINGS_SIZE, &text, ERROR_IGNORED);
    for (struct slice rest = buffer_slice(&text), line; slice_take_line(&rest, &line);) {
        line = slice_trim(line, " \t\r");
        if (line.size && line.data[0] != '#' && !slice_starts_with(line, "c = get_config()"))
            return true;
    }
    return false;
}

void ipython_dir_tell_if_left_out(const struct policy *policy, struct buffer *notices)
{
    if (policy->ipython_dir || policy->profile != PROFILE_NOTEBOOK)
        return;
    const char *chosen = getenv("IPYTHONDIR");
    AUTO_FREE char *given = path_expand(chosen && *chosen ? chosen : "~/.ipython");
    AUTO_FREE char *folder = path_resolve(given);
    AUTO_STRLIST pairs = {0};
    bool has_any = false;
    list_files(folder, IPYTHON_PROFILE, is_settings, &pairs);
    list_files(folder, STARTUP, is_code, &pairs);
    for (size_t i = 0; i < pairs.count; i += 2)
        has_any |= has_effect(pairs.items[i + 1]);
    if (has_any)
        buffer_printf(notices,
                      "Your IPython's startup files and settings are left out. To have them, give "
                      "the kernel --ipython-dir %s; --ipython-dir none ends this notice. ",
                      folder);
}
