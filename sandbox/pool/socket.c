#include "sandbox/pool/socket.h"

#include "common/os/path.h"
#include "common/units.h"
#include "sandbox/policy/state_dir.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* For a peer that has been suspended. */
#define PATIENCE (500 * MSEC)
#define TYPE (SOCK_SEQPACKET | SOCK_CLOEXEC)

static char *locate(const char *folder_state)
{
    return alloc_format("%s/" STATE_DIR_POOLS, folder_state);
}

/* By way of the folder's descriptor, since an address holds only 107 bytes. */
static struct sockaddr_un address_of(int folder, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%.40s", folder, name);
    return address;
}

static bool is_patient(int fd)
{
    const struct timeval patience = {0, PATIENCE};
    return setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0;
}

static bool has_our_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

int pool_socket_connect(const char *folder_state, const char *name)
{
    AUTO_FREE char *path = locate(folder_state);
    AUTO_CLOSE int folder = open(path, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, TYPE, 0);
    struct sockaddr_un address = address_of(folder, name);
    bool good = is_patient(fd) && connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                has_our_user(fd);
    return good ? take_fd(&fd) : -1;
}

int pool_socket_accept(int listener)
{
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return is_patient(fd) && has_our_user(fd) ? take_fd(&fd) : -1;
}

struct strlist pool_socket_list(const char *folder_state)
{
    AUTO_FREE char *path = locate(folder_state);
    return path_list(AT_FDCWD, path);
}

static void remove_dead(const char *folder_state, int folder)
{
    AUTO_STRLIST names = pool_socket_list(folder_state);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int fd = pool_socket_connect(folder_state, names.items[i]);
        if (fd < 0 && errno == ECONNREFUSED)
            unlinkat(folder, names.items[i], 0);
    }
}

int pool_socket_open(const char *folder_state, struct error *error)
{
    AUTO_FREE char *path = locate(folder_state);
    if (path_make_folders(path, 0700, error) < 0)
        return -EIO;
    AUTO_CLOSE int folder = path_lock(AT_FDCWD, path, LOCK_EX);
    remove_dead(folder_state, folder);
    AUTO_FREE char *name = alloc_format("%d-%jx", getpid(), (uintmax_t)units_date());
    AUTO_CLOSE int fd = socket(AF_UNIX, TYPE | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = address_of(folder, name);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_errno(error, "cannot listen in %s", path);
    return take_fd(&fd);
}

void pool_socket_close(const char *folder_state, int listener)
{
    AUTO_FREE char *path = locate(folder_state);
    AUTO_CLOSE int folder = path_lock(AT_FDCWD, path, LOCK_EX);
    close(listener);
    remove_dead(folder_state, folder);
}
