#include "sandbox/secrets.h"

#include "common/frame.h"
#include "common/path.h"
#include "common/units.h"
#include "sandbox/stamp.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>

/* The size of the folder itself, on a file system where that grows with its entries. */
#define LARGE_FOLDER (64 << 10)
/* In nanoseconds. Dates move in ticks, so a change within one could leave the same date. */
#define SETTLING_TIME 2000000000U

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
    AUTO_FREE char *absolute = path_absolute(path);
    AUTO_FREE char *real = path_resolve(absolute);
    AUTO_FREE char *located = strcmp(real, absolute) ? secrets_locate(path) : path_normal(real);
    const char *const forms[] = {absolute, located, real};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (!strlist_contains(hidden, forms[i]))
            strlist_add(hidden, forms[i]);
}

static void add_entry(struct strlist *hidden, const char *folder, const char *name)
{
    AUTO_FREE char *path = alloc_format("%s/%s", folder, name);
    secrets_add(hidden, path);
}

static void list_matches(const char *folder, const char *const *patterns, size_t count,
                         struct buffer *names)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        for (size_t i = 0; i < count; i++)
            if (patterns[i][0] == entry->d_name[0] && strchr(patterns[i], '*') &&
                fnmatch(patterns[i], entry->d_name, 0) == 0)
                frame_append_part(names, slice_of(entry->d_name));
    closedir(entries);
}

/* Listing a large folder takes as long as a start, so the result is kept until it changes. */
static void list_credentials(const char *folder, const char *lasting, struct buffer *names)
{
    struct stat status;
    if (!lasting || stat(folder, &status) < 0 || status.st_size < LARGE_FOLDER ||
        units_nanoseconds(status.st_ctim) + SETTLING_TIME > units_date()) {
        list_matches(folder, CREDENTIALS, COUNT_OF(CREDENTIALS), names);
        return;
    }
    AUTO_FREE char *path = alloc_format("%s/secrets", lasting);
    AUTO_BUFFER struct buffer title = {0};
    AUTO_BUFFER struct buffer kept = {0};
    struct error ignored;
    buffer_printf(&title, "%" PRIx64, stamp_of(&status));
    for (size_t i = 0; i < COUNT_OF(CREDENTIALS); i++)
        buffer_printf(&title, " %s", CREDENTIALS[i]);
    path_read(path, MIB, &kept, &ignored);
    struct slice rest = buffer_slice(&kept);
    struct slice part;
    if (frame_take_part(&rest, &part) && slice_equals(part, buffer_string(&title)) &&
        frame_take_part(&rest, &part)) {
        buffer_append(names, part);
        return;
    }
    list_matches(folder, CREDENTIALS, COUNT_OF(CREDENTIALS), names);
    buffer_clear(&kept);
    frame_append_part(&kept, buffer_slice(&title));
    frame_append_part(&kept, buffer_slice(names));
    if (path_make_folders(lasting, 0700, &ignored) == 0)
        path_replace(path, 0600, buffer_slice(&kept), &ignored);
}

static void add_names(struct strlist *hidden, const char *folder, struct buffer *names)
{
    for (struct slice rest = buffer_slice(names), part; frame_take_part(&rest, &part);) {
        AUTO_FREE char *name = slice_copy(part);
        add_entry(hidden, folder, name);
    }
    buffer_clear(names);
}

void secrets_list(struct strlist *hidden, const char *folder, const char *home, const char *lasting)
{
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(CREDENTIALS); i++)
        if (!strchr(CREDENTIALS[i], '*'))
            add_entry(hidden, folder, CREDENTIALS[i]);
    list_credentials(folder, lasting, &names);
    add_names(hidden, folder, &names);
    if (path_within(home, folder))
        list_matches(home, DOT_ENTRIES, COUNT_OF(DOT_ENTRIES), &names);
    add_names(hidden, home, &names);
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
