#include "sandbox/backends/dependencies.h"

#include "common/os/path.h"
#include "common/os/spawn.h"
#include "common/os/tree.h"
#include "sandbox/python/cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define MAX_OUTPUT (1 * MIB)

char *dependencies_find_program(struct spec *spec, const char *name, const char *package,
                                struct error *error)
{
    AUTO_STRLIST folders = {0};
    path_list_searched(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", folders.items[i], name);
        if (access(path, X_OK) < 0)
            continue;
        char *real = path_resolve(path);
        if (spec)
            strlist_add(&spec->exposed, real);
        return real;
    }
    AUTO_FREE char *remedy = alloc_format("On Debian, run: sudo apt install %s", package);
    error_set(error, "%s is not on PATH", name);
    error_advise(error, remedy);
    return NULL;
}

int dependencies_run(const char *const *argv, struct buffer *output, struct error *error)
{
    int ends[2] = {-1, -1};
    if (output && pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot create a pipe");
    AUTO_CLOSE int reader = ends[0];
    pid_t pid = spawn_start(
        &(struct spawn){(char *const *)argv, .fds = {SPAWN_NULL, output ? ends[1] : SPAWN_KEEP}});
    alloc_close_at(&ends[1]);
    if (pid < 0)
        return error_errno(error, "cannot run %s", argv[0]);
    while (output && buffer_size(output) < MAX_OUTPUT && buffer_read(output, reader, 64 * KIB) > 0)
        continue;
    alloc_close_at(&reader);
    return spawn_wait(pid) ? error_set(error, "%s has failed", argv[0]) : 0;
}

char *dependencies_locate(const char *name, struct error *error)
{
    AUTO_FREE char *cache = python_cache_folder();
    if (!cache) {
        error_set(error, "there is no home folder to keep a cache in; set XDG_CACHE_HOME");
        return NULL;
    }
    AUTO_FREE char *path = alloc_format("%s/backends/%s", cache, name);
    return path_resolve(path);
}

int dependencies_fill(const char *name, bool anew,
                      int (*fill)(const char *folder, const void *context, struct error *error),
                      const void *context, struct error *error)
{
    AUTO_FREE char *parent = dependencies_locate("", error);
    if (!parent || path_make_folders(parent, 0700, error) < 0)
        return -EIO;
    AUTO_CLOSE int lock = path_lock(AT_FDCWD, parent, LOCK_EX);
    AUTO_FREE char *draft = alloc_format("%s/.draft", parent);
    if (!anew && faccessat(lock, name, F_OK, 0) == 0)
        return 0;
    tree_remove(AT_FDCWD, draft);
    int result = path_make_folders(draft, 0755, error) < 0 ? -EIO : fill(draft, context, error);
    if (result == 0 && renameat2(AT_FDCWD, draft, lock, name, RENAME_EXCHANGE) < 0 &&
        renameat(AT_FDCWD, draft, lock, name) < 0)
        result = error_errno(error, "cannot rename %s", draft);
    tree_remove(AT_FDCWD, draft);
    return result;
}

int dependencies_use_prepared(struct spec *spec, const char *name, struct error *error)
{
    AUTO_FREE char *folder = dependencies_locate(name, error);
    if (!folder)
        return -EIO;
    if (access(folder, F_OK) < 0) {
        AUTO_FREE char *remedy = alloc_format("Run: redoubt prepare %s", name);
        error_set(error, "it has not been prepared");
        error_advise(error, remedy);
        return -ENOENT;
    }
    free(spec->runtime);
    spec->runtime = alloc_string(folder);
    return 0;
}
