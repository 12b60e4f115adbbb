#include "sandbox/policy/state_dir.h"

#include "common/digest.h"
#include "common/os/path.h"
#include "common/os/tree.h"

#include <fcntl.h>
#include <sys/file.h>

#define FOLDER_KEY_BYTES 16

char *state_dir_find(struct error *error)
{
    AUTO_FREE char *base = path_xdg("XDG_STATE_HOME", ".local/state");
    if (!base) {
        error_set(error, "there is no home folder to keep state in");
        error_advise(error, STATE_DIR_REMEDY);
        return NULL;
    }
    return alloc_format("%s/redoubt", base);
}

char *state_dir_of_folder_in(const char *state, const char *folder)
{
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "%s/" STATE_DIR_FOLDERS "/", state);
    digest_append(&path, slice_of(folder), FOLDER_KEY_BYTES);
    return path_resolve(buffer_string(&path));
}

char *state_dir_of_folder(const char *folder, struct error *error)
{
    AUTO_FREE char *state = state_dir_find(error);
    return state ? state_dir_of_folder_in(state, folder) : NULL;
}

void state_dir_sweep(int sessions)
{
    AUTO_STRLIST names = path_list(sessions, ".");
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int unused = path_lock(sessions, names.items[i], LOCK_EX | LOCK_NB);
        if (unused >= 0)
            tree_remove(sessions, names.items[i]);
    }
}
