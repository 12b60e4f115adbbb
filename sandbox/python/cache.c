#include "sandbox/python/cache.h"

#include "common/digest.h"
#include "common/frame.h"
#include "common/os/file_version.h"
#include "common/os/path.h"
#include "common/os/program.h"
#include "common/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <unistd.h>

#define MAX_SIZE (16 * MIB)
/* In nanoseconds. */
#define LIFETIME (SECOND * 1000 * 3600 * 24 * 7)

char *python_cache_folder(void)
{
    AUTO_FREE char *base = path_xdg("XDG_CACHE_HOME", ".cache");
    return base ? alloc_format("%s/redoubt", base) : NULL;
}

char *python_cache_locate(const char *executable, const char *topic)
{
    AUTO_FREE char *folder = python_cache_folder();
    AUTO_FREE char *path = path_absolute(executable);
    AUTO_FREE char *home = path_home();
    const char *user_base = getenv("PYTHONUSERBASE");
    AUTO_FREE char *facts = alloc_format("%s\n%s\n%s\n%" PRIx64 " %" PRIx64, path, home ? home : "",
                                         user_base ? user_base : "", file_version_of_path(path),
                                         file_version_of_path(program_link()));
    AUTO_BUFFER name = {0};
    digest_append(&name, slice_of(facts), 16);
    return folder ? alloc_format("%s/%s.%s", folder, buffer_string(&name), topic) : NULL;
}

static void append_watch(struct buffer *out, const char *path)
{
    buffer_printf(out, "%" PRIx64 " %s", file_version_of_path(path), path);
}

/* Its parts are the text, each watch, and an empty one. */
bool python_cache_read(const char *entry, struct buffer *text)
{
    AUTO_BUFFER bytes = {0};
    struct stat status;
    /* Another user's, as under sudo with the home kept, could have any path exposed. */
    if (!entry || stat(entry, &status) < 0 || status.st_uid != geteuid() ||
        path_read(entry, MAX_SIZE, &bytes, ERROR_IGNORED) < 0)
        return false;
    struct slice rest = buffer_slice(&bytes);
    struct slice kept;
    struct slice watch = SLICE("?");
    if (!frame_take_part(&rest, &kept))
        return false;
    while (frame_take_part(&rest, &watch) && watch.size) {
        AUTO_BUFFER now = {0};
        struct slice after = watch;
        struct slice stamp;
        slice_take_until(&after, ' ', &stamp);
        AUTO_FREE char *path = slice_copy(after);
        append_watch(&now, path);
        if (!slice_is_same(watch, buffer_slice(&now)))
            return false;
    }
    if (!watch.size)
        buffer_append(text, kept);
    return !watch.size;
}

static uint64_t date_of(int at, const char *path)
{
    struct stat status;
    return fstatat(at, path, &status, 0) < 0 ? 0 : units_nanoseconds(status.st_ctim);
}

static void remove_old(int folder)
{
    AUTO_STRLIST names = path_list(folder, ".");
    for (size_t i = 0; i < names.count; i++)
        if (date_of(folder, names.items[i]) + LIFETIME < units_date())
            unlinkat(folder, names.items[i], 0);
}

void python_cache_write(const char *entry, struct slice text, const struct strlist *watched,
                        uint64_t since)
{
    AUTO_BUFFER bytes = {0};
    frame_append_part(&bytes, text);
    for (size_t i = 0; i < watched->count; i++) {
        AUTO_BUFFER watch = {0};
        append_watch(&watch, watched->items[i]);
        frame_append_part(&bytes, buffer_slice(&watch));
        if (date_of(AT_FDCWD, watched->items[i]) + FILE_VERSION_DATE_LAG > since)
            return;
    }
    frame_append_part(&bytes, SLICE(""));
    AUTO_FREE char *path = entry ? alloc_string(entry) : NULL;
    const char *folder = path ? dirname(path) : NULL;
    if (!folder || path_make_folders(folder, 0700, ERROR_IGNORED) < 0)
        return;
    AUTO_CLOSE int lock = path_lock(AT_FDCWD, folder, LOCK_EX);
    remove_old(lock);
    path_replace(entry, 0600, buffer_slice(&bytes), ERROR_IGNORED);
}
