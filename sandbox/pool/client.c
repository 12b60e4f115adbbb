#include "sandbox/pool/client.h"

#include "common/os/path.h"
#include "sandbox/pool/socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static bool ask(const char *folder_state, const char *listener, const struct warm_wish *wish,
                struct warm *warm)
{
    AUTO_CLOSE int socket = pool_socket_connect(folder_state, listener);
    return socket >= 0 && send(socket, wish, sizeof *wish, MSG_NOSIGNAL) > 0 &&
           warm_receive(socket, warm);
}

bool pool_client_take(struct warm *warm, const struct policy *policy, const struct python *python,
                      const struct spec_extras *purpose)
{
    AUTO_FREE char *folder = path_resolve(purpose->folder);
    AUTO_FREE char *folder_state = state_dir_of_folder(folder, ERROR_IGNORED);
    AUTO_STRLIST sockets = {0};
    if (folder_state && python->executable && (purpose->once || purpose->saved))
        sockets = pool_socket_list(folder_state);
    CLEANUP(spec_free) struct spec model = {0};
    if (!sockets.count || warm_build_spec(&model, policy, python, purpose, 0, ERROR_IGNORED) < 0)
        return false;
    AUTO_FREE char *state = state_dir_of_folder(model.project, ERROR_IGNORED);
    if (model.files == FILES_GUARDED &&
        !layer_fits_pool(state, model.project, &purpose->owner, model.shares))
        return false;
    struct warm_wish wish = {warm_find_pool_key(&model, folder_state), purpose->has_seed,
                             purpose->seed};
    for (size_t i = 0; i < sockets.count; i++)
        if (ask(folder_state, sockets.items[i], &wish, warm))
            return true;
    return false;
}

int pool_client_move_saved(const struct warm *warm, const char *saved, struct error *error)
{
    AUTO_CLOSE int ours = open(saved, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int its = openat(warm->session_dir.lock, SESSION_DIR_SAVED,
                                O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_STRLIST names = path_list(ours, ".");
    for (size_t i = 0; i < names.count; i++)
        if (linkat(ours, names.items[i], its, names.items[i], 0) < 0)
            return error_errno(error, "cannot link the saved values");
    if (renameat2(warm->session_dir.lock, SESSION_DIR_SAVED, AT_FDCWD, saved, RENAME_EXCHANGE) < 0)
        return error_errno(error, "cannot move the saved values");
    return 0;
}
