#include "sandbox/snapshots/own_folders.h"

#include "common/os/file_version.h"
#include "common/os/path.h"
#include "sandbox/policy/state_dir.h"

#include <fcntl.h>

/* Beside a shared folder, and beside its manifest. */
#define USERS "%s.users"

static int join_users(const char *folder, bool is_new)
{
    AUTO_FREE char *path = alloc_format(USERS, folder);
    int users = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    fcntl(users, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
    if (is_new)
        futimens(users, NULL);
    return users;
}

/* It stays the same for as long as no other session uses the folder. */
static uint64_t stamp_users(int users)
{
    struct flock others = {.l_type = F_WRLCK};
    struct stat status;
    bool is_alone = fcntl(users, F_OFD_GETLK, &others) == 0 && others.l_type == F_UNLCK;
    return is_alone && fstat(users, &status) == 0 ? file_version_of(&status) : FILE_VERSION_UNKNOWN;
}

static void add(struct own_folders *self, struct synced_folder synced, char *stored, int users)
{
    self->items[self->count++] = (struct own_folder){synced, stored, users};
}

void own_folders_open(struct own_folders *self, const struct spec *spec, int shm, bool is_new)
{
    const struct {
        const char *name;
        const char *shared; /* the state folder that has it, or NULL */
    } all[] = {
        {SESSION_DIR_TMP, NULL},
        {SESSION_DIR_HOME, spec_keeps_home(spec) ? spec->project_state : NULL},
        {SESSION_DIR_KEPT, spec->apart || spec->once ? NULL : spec->folder_state},
        {spec->files == FILES_NONE ? SESSION_DIR_EMPTY : NULL, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(all) && all[i].name; i++) {
        char *path = path_join(all[i].shared ? all[i].shared : spec->session_dir, all[i].name);
        add(self,
            (struct synced_folder){all[i].name, all[i].name,
                                   .root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)},
            path, all[i].shared ? join_users(path, is_new) : -1);
    }
    add(self, (struct synced_folder){"shm", "/dev/shm", .root = fcntl(shm, F_DUPFD_CLOEXEC, 0)},
        alloc_string(""), -1);
}

void own_folders_close(struct own_folders *self)
{
    while (self->count) {
        struct own_folder *folder = &self->items[--self->count];
        alloc_close_at(&folder->synced.root);
        alloc_close_at(&folder->users);
        strlist_free(&folder->synced.mounted);
        free(folder->stored);
    }
}

int own_folders_capture(const struct own_folders *self, struct file_store *store,
                        const char *snapshot, uint64_t since, struct error *error)
{
    AUTO_FREE char *place = file_store_find(store, snapshot);
    if (path_make_folders(place, 0700, error) < 0)
        return -EIO;
    for (const struct own_folder *folder = self->items; folder < self->items + self->count;
         folder++) {
        AUTO_MANIFEST captured = {0};
        AUTO_FREE char *name = alloc_format(USERS, folder->synced.name);
        struct manifest_entry users = {"", "", .stamp = stamp_users(folder->users)};
        if (folder_sync_capture(store, &folder->synced, folder->users < 0 ? 0 : since, &captured,
                                error) < 0 ||
            manifest_save(&captured, place, folder->synced.name, error) < 0 ||
            (folder->users >= 0 &&
             manifest_save(&(struct manifest){&users, 1}, place, name, error) < 0))
            return -EIO;
    }
    return 0;
}

static bool has_been_ours_alone(const struct own_folder *folder, const char *place)
{
    AUTO_FREE char *name = alloc_format(USERS, folder->synced.name);
    AUTO_MANIFEST users = {0};
    uint64_t stamp = stamp_users(folder->users);
    return stamp != FILE_VERSION_UNKNOWN && manifest_load(&users, place, name) && users.count &&
           users.items[0].stamp == stamp;
}

void own_folders_restore(const struct own_folders *self, const struct file_store *store,
                         const struct file_store *source, const char *snapshot,
                         struct strlist *failed, struct strlist *shared)
{
    AUTO_FREE char *place = snapshot ? file_store_find(source, snapshot) : NULL;
    for (const struct own_folder *folder = self->items; folder < self->items + self->count;
         folder++) {
        AUTO_MANIFEST wanted = {0};
        AUTO_MANIFEST found = {0};
        if (place && !manifest_load(&wanted, place, folder->synced.name)) {
            strlist_add(failed, folder->synced.shown);
        } else if (folder->users < 0 || (place && has_been_ours_alone(folder, place))) {
            folder_sync_restore(store, source, &folder->synced, &wanted, failed);
        } else if (place && (manifest_scan(&found, folder->synced.root) < 0 ||
                             !manifest_looks_same(&found, &wanted))) {
            strlist_add(shared, folder->synced.shown);
        }
    }
}
