#include "common/os/path.h"

#include "common/units.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_LINKS 40

bool path_within(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    if (!strcmp(folder, "/"))
        return true;
    return !strncmp(path, folder, size) && (path[size] == '\0' || path[size] == '/');
}

char *path_absolute(const char *path)
{
    AUTO_FREE char *current = path[0] == '/' ? NULL : getcwd(NULL, 0);
    return current ? alloc_format("%s/%s", current, path) : alloc_string(path);
}

char *path_normal(const char *path)
{
    AUTO_FREE char *components = path_absolute(path);
    char *normal = alloc_zeroed(strlen(components) + 2);
    for (char *rest = components, *name; (name = strsep(&rest, "/"));) {
        char *last = strrchr(normal, '/');
        if (!strcmp(name, "..") && last)
            *last = '\0';
        else if (*name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            stpcpy(stpcpy(strchr(normal, '\0'), "/"), name);
    }
    if (!*normal)
        stpcpy(normal, "/");
    return normal;
}

const char *path_beneath(const char *path, const char *folder)
{
    const char *rest = path + strlen(folder);
    return rest + (*rest == '/');
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slice_copy((struct slice){path, slash ? (size_t)(slash - path) : 0});
}

char *path_join(const char *folder, const char *name)
{
    return alloc_format("%s%s%s", folder, *folder && *name ? "/" : "", name);
}

char *path_relative(const char *path, const char *folder)
{
    if (path_within(path, folder))
        return alloc_string(*path_beneath(path, folder) ? path_beneath(path, folder) : ".");
    AUTO_FREE char *parent = path_parent(folder);
    AUTO_FREE char *rest = path_relative(path, parent);
    return path_join("..", strcmp(rest, ".") != 0 ? rest : "");
}

/* One system call, where realpath takes one for each name on the way. */
static bool is_resolved(const char *path)
{
    AUTO_FREE char *normal = path[0] == '/' ? path_normal(path) : NULL;
    if (!normal || strcmp(normal, path) != 0)
        return false;
    AUTO_CLOSE int fd = path_open_exactly(path);
    return fd >= 0 || errno == ENOENT;
}

int path_open_exactly(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

char *path_resolve(const char *path)
{
    if (is_resolved(path))
        return alloc_string(path);
    char *resolved = realpath(path, NULL);
    if (resolved)
        return resolved;
    AUTO_FREE char *parent = path_absolute(path);
    char *slash = strrchr(parent, '/');
    if (!slash || slash == parent)
        return alloc_string(parent);
    *slash = '\0';
    AUTO_FREE char *base = path_resolve(parent);
    return slash[1] ? alloc_format("%s/%s", base, slash + 1) : alloc_string(base);
}

void path_list_links(const char *path, struct strlist *links)
{
    if (is_resolved(path))
        return;
    AUTO_FREE char *components = alloc_string(path);
    AUTO_FREE char *folder = alloc_string("");
    for (char *rest = components, *name; (name = strsep(&rest, "/"));) {
        if (!*name || links->count >= 2 * MAX_LINKS)
            continue;
        AUTO_FREE char *step = alloc_format("%s/%s", folder, name);
        char text[PATH_MAX] = "";
        if (readlink(step, text, sizeof text - 1) > 0) {
            AUTO_FREE char *next = alloc_format("%s/%s", text[0] == '/' ? "" : folder, text);
            STRLIST_ADD(links, step, text);
            path_list_links(next, links);
        }
        free(folder);
        folder = path_resolve(step);
        if (!strcmp(folder, "/"))
            folder[0] = '\0';
    }
}

char *path_home(void)
{
    const char *home = getenv("HOME");
    if (home && home[0] == '/')
        return alloc_string(home);
    const struct passwd *user = getpwuid(getuid());
    return user && user->pw_dir[0] == '/' ? alloc_string(user->pw_dir) : NULL;
}

char *path_expand(const char *path)
{
    AUTO_FREE char *home = path_within(path, "~") ? path_home() : NULL;
    return home ? alloc_format("%s%s", home, path + 1) : alloc_string(path);
}

char *path_xdg(const char *variable, const char *fallback)
{
    const char *folder = getenv(variable);
    if (folder && folder[0] == '/')
        return alloc_string(folder);
    AUTO_FREE char *home = path_home();
    return home ? alloc_format("%s/%s", home, fallback) : NULL;
}

void path_list_searched(struct strlist *folders)
{
    const char *given = getenv("PATH");
    AUTO_FREE char *all = alloc_string(given ? given : "/usr/bin");
    for (char *rest = all, *folder; (folder = strsep(&rest, ":"));)
        if (folder[0] == '/')
            strlist_add(folders, folder);
}

char *path_jupyter_data(void)
{
    const char *folder = getenv("JUPYTER_DATA_DIR");
    if (folder && *folder)
        return path_absolute(folder);
    AUTO_FREE char *data = path_xdg("XDG_DATA_HOME", ".local/share");
    return data ? alloc_format("%s/jupyter", data) : NULL;
}

int path_make_folders(const char *path, mode_t mode, struct error *error)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    AUTO_FREE char *prefix = alloc_format("%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, mode) < 0 && errno != EEXIST)
            return error_errno(error, "cannot create the folder %s", prefix);
        *slash = '/';
    }
    return 0;
}

int path_read(const char *path, size_t limit, struct buffer *contents, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    ssize_t count;
    while ((count = buffer_read(contents, fd, 16 * KIB)) > 0)
        if (buffer_size(contents) > limit)
            return error_set(error, "%s is larger than %s", path, units_size(limit).text);
    return count < 0 ? error_errno(error, "cannot read %s", path) : 0;
}

int path_write(const char *path, mode_t mode, struct slice contents, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    if (fd < 0)
        return error_errno(error, "cannot create %s", path);
    for (struct slice written; contents.size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, contents.data, contents.size));
        if (count < 0)
            return error_errno(error, "cannot write %s", path);
        slice_take(&contents, (size_t)count, &written);
    }
    return 0;
}

int path_replace(const char *path, mode_t mode, struct slice contents, struct error *error)
{
    AUTO_FREE char *draft = alloc_format("%s.new", path);
    int result = path_write(draft, mode, contents, error);
    if (result == 0 && rename(draft, path) < 0)
        result = error_errno(error, "cannot replace %s", path);
    if (result < 0)
        unlink(draft);
    return result;
}

char *path_read_setting(int at, const char *path)
{
    AUTO_CLOSE int fd = openat(at, path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER text = {0};
    while (fd >= 0 && buffer_size(&text) < MIB && buffer_read(&text, fd, 4 * KIB) > 0)
        continue;
    return slice_copy(buffer_slice(&text));
}

uint64_t path_find_number(const char *text, const char *label)
{
    for (const char *found = text; (found = strstr(found, label)); found++)
        if (found == text || found[-1] == '\n')
            return strtoull(found + strlen(label), NULL, 10);
    return 0;
}

int path_lock(int at, const char *path, int how)
{
    AUTO_CLOSE int fd = openat(at, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, how)) == 0 ? take_fd(&fd) : -1;
}

struct strlist path_list(int at, const char *path)
{
    struct strlist names = {0};
    int fd = openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        return names;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            strlist_add(&names, entry->d_name);
    closedir(entries);
    return names;
}

char *path_identify(const char *path)
{
    struct statx status;
    if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME))
        return alloc_string("");
    return alloc_format("%ju %jd.%u", (uintmax_t)status.stx_ino, (intmax_t)status.stx_btime.tv_sec,
                        status.stx_btime.tv_nsec);
}
