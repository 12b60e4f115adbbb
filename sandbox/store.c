#include "sandbox/store.h"

#include "common/path.h"
#include "sandbox/identity.h"
#include "sandbox/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER_KEY_BYTES 16

static int open_locked(int at, const char *path, int how)
{
    AUTO_CLOSE int fd = openat(at, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && flock(fd, how) == 0 ? take_fd(&fd) : -1;
}

static void sweep(const char *sessions)
{
    DIR *entries = opendir(sessions);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (entry->d_name[0] == '.')
            continue;
        AUTO_CLOSE int unused = open_locked(dirfd(entries), entry->d_name, LOCK_EX | LOCK_NB);
        if (unused >= 0)
            tree_remove(dirfd(entries), entry->d_name);
    }
    closedir(entries);
}

static int make_owned(const char *path, mode_t mode, struct error *error)
{
    struct identity identity = identity_of_sandbox();
    if (mkdir(path, mode) < 0 && errno != EEXIST)
        return error_errno(error, "cannot create %s", path);
    if (lchown(path, identity.host_uid, identity.host_gid) < 0 || chmod(path, mode) < 0)
        return error_errno(error, "cannot hand %s to the sandbox's user", path);
    return 0;
}

static int make_store(struct store *store, struct error *error)
{
    AUTO_FREE char *sessions = alloc_format("%s/sessions", store->state);
    int result = path_make_folders(sessions, 0700, error);
    if (result < 0)
        return result;
    /* Keeps another session's sweep away from a store that is made but not yet locked. */
    AUTO_CLOSE int guard = open_locked(AT_FDCWD, sessions, LOCK_EX);
    if (guard < 0)
        return error_errno(error, "cannot lock %s", sessions);
    sweep(sessions);
    AUTO_FREE char *path = alloc_format("%s/XXXXXX", sessions);
    if (!mkdtemp(path) || (store->lock = open_locked(AT_FDCWD, path, LOCK_EX)) < 0)
        return error_errno(error, "cannot create a folder in %s", sessions);
    store->path = alloc_string(path);
    return make_owned(path, 0700, error);
}

static int make_entries(const struct store *store, struct error *error)
{
    static const struct {
        const char *name;
        mode_t mode;
    } entries[] = {{STORE_TMP, 01777}, {STORE_HOME, 0700}, {STORE_UPPER, 0755}};
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(entries); i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", store->path, entries[i].name);
        result = make_owned(path, entries[i].mode, error);
    }
    return result;
}

static int make_cache(struct store *store, const char *folder, struct error *error)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)folder, strlen(folder), digest);
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/folders/", store->state);
    for (size_t i = 0; i < FOLDER_KEY_BYTES; i++)
        buffer_printf(&path, "%02x", digest[i]);
    store->cache = alloc_format("%s/cache", buffer_string(&path));
    int result = path_make_folders(buffer_string(&path), 0700, error);
    return result < 0 ? result : make_owned(store->cache, 0700, error);
}

int store_open(struct store *store, const char *folder, struct error *error)
{
    static const char remedy[] = "Set XDG_STATE_HOME to a folder of your own on a local disk.";
    *store = (struct store){.lock = -1};
    AUTO_FREE char *base = path_xdg("XDG_STATE_HOME", ".local/state");
    if (!base) {
        error_set(error, "there is no home folder to keep state in");
        return error_advise(error, remedy);
    }
    AUTO_FREE char *state = alloc_format("%s/redoubt", base);
    store->state = path_resolve(state);
    if (path_within(folder, store->state))
        return error_set(error, "the working folder cannot be inside %s", store->state);
    if (make_store(store, error) < 0 || make_entries(store, error) < 0 ||
        make_cache(store, folder, error) < 0)
        return error_advise(error, remedy);
    return 0;
}

void store_close(struct store *store)
{
    if (store->path)
        tree_remove(AT_FDCWD, store->path);
    alloc_close_at(&store->lock);
    alloc_free_at(&store->state);
    alloc_free_at(&store->path);
    alloc_free_at(&store->cache);
}
