#include "sandbox/secrets.h"

#include "common/path.h"

#include <dirent.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

/* At the top of the working folder. A plain name is hidden even if the file only appears later. */
static const char *const CREDENTIALS[] = {
    ".env",
    ".env.*",
    ".env.local",
    ".env.development",
    ".env.production",
    ".envrc",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".npmrc",
    ".git-credentials",
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".docker",
    ".streamlit/secrets.toml",
    /* The keys of other kernels and servers, where Jupyter's runtime folder is the working one. */
    "kernel-*.json",
    "jpserver-*",
    "jupyter_cookie_secret",
};

static const char *const DOT_ENTRIES[] = {".[!.]*", "..?*"};

char *secrets_locate(const char *path)
{
    AUTO_FREE char *for_folder = path_absolute(path);
    AUTO_FREE char *for_name = path_absolute(path);
    AUTO_FREE char *folder = path_resolve(dirname(for_folder));
    AUTO_FREE char *joined = alloc_format("%s/%s", folder, basename(for_name));
    return path_normal(joined);
}

void secrets_add(struct strlist *hidden, const char *path)
{
    char *forms[] = {path_absolute(path), secrets_locate(path), path_resolve(path)};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (!strlist_contains(hidden, forms[i]))
            strlist_add(hidden, forms[i]);
        free(forms[i]);
    }
}

static void add_entry(struct strlist *hidden, const char *folder, const char *name)
{
    AUTO_FREE char *path = alloc_format("%s/%s", folder, name);
    secrets_add(hidden, path);
}

static void add_matches(struct strlist *hidden, const char *folder, const char *const *patterns,
                        size_t count)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        for (size_t i = 0; i < count; i++)
            if (patterns[i][0] == entry->d_name[0] && strchr(patterns[i], '*') &&
                fnmatch(patterns[i], entry->d_name, 0) == 0)
                add_entry(hidden, folder, entry->d_name);
    closedir(entries);
}

void secrets_list(struct strlist *hidden, const char *folder, const char *home)
{
    for (size_t i = 0; i < COUNT_OF(CREDENTIALS); i++)
        if (!strchr(CREDENTIALS[i], '*'))
            add_entry(hidden, folder, CREDENTIALS[i]);
    add_matches(hidden, folder, CREDENTIALS, COUNT_OF(CREDENTIALS));
    if (path_within(home, folder))
        add_matches(hidden, home, DOT_ENTRIES, COUNT_OF(DOT_ENTRIES));
}

static bool matches_within(const char *folder, const char *const *patterns, size_t count,
                           const char *path)
{
    if (!path_within(path, folder) || !strcmp(path, folder))
        return false;
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], path + strlen(folder) + 1, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

bool secrets_include(const char *folder, const char *home, const char *path)
{
    return matches_within(folder, CREDENTIALS, COUNT_OF(CREDENTIALS), path) ||
           (path_within(home, folder) &&
            matches_within(home, DOT_ENTRIES, COUNT_OF(DOT_ENTRIES), path));
}
