#include "sandbox/launcher/handles.h"

#include "common/os/fd_passing.h"
#include "common/os/path.h"
#include "sandbox/launcher/connects.h"
#include "sandbox/network/dns.h"
#include "sandbox/network/proxy.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mount.h>

static bool is_wanted(const struct spec *spec, const struct mount_plan *plan, int handle)
{
    return handle >= HANDLE_OVERLAY
               ? spec_has_overlay(spec) && handle <= HANDLE_REFRESHER + (int)plan->overlays.count
           : handle == HANDLE_PROXY ? spec->hosts.count || spec->ports.count
                                    : handle != HANDLE_CONNECTS || spec->hosts.count;
}

static int open_socket(int type, const char *host, uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {inet_addr(host)}, {0}};
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        return -1;
    return take_fd(&fd);
}

/* /dev/null stands for none. */
static int listen_to_connects(void)
{
    int listener = connects_listen();
    return listener < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : listener;
}

static int pick_overlay(const struct spec *spec, const char *relative)
{
    AUTO_FREE char *path = path_join(spec->project, relative);
    return fspick(AT_FDCWD, path, FSPICK_CLOEXEC);
}

static int open_handle(const struct spec *spec, const struct mount_plan *plan, int handle)
{
    switch (handle) {
    case HANDLE_PROC:
        return open("/proc", O_PATH | O_CLOEXEC);
    case HANDLE_SHM:
        return open("/dev/shm", O_PATH | O_CLOEXEC);
    case HANDLE_DNS:
        return open_socket(SOCK_DGRAM, DNS_ADDRESS, DNS_PORT);
    case HANDLE_PROXY:
        return open_socket(SOCK_STREAM, PROXY_ADDRESS, PROXY_PORT);
    case HANDLE_CONNECTS:
        return listen_to_connects();
    case HANDLE_OVERLAY:
        return open(spec->project, O_PATH | O_CLOEXEC);
    default:
        return pick_overlay(spec, handle == HANDLE_REFRESHER
                                      ? ""
                                      : plan->overlays.items[handle - HANDLE_REFRESHER - 1]);
    }
}

int handles_send(int socket, const struct spec *spec, const struct mount_plan *plan,
                 struct error *error)
{
    AUTO_FD_PASSING passed = {0};
    for (int handle = 0; handle < HANDLE_COUNT; handle++)
        if (is_wanted(spec, plan, handle) &&
            (passed.fds[passed.count++] = open_handle(spec, plan, handle)) < 0)
            return error_errno(error, "cannot open handle %d on the sandbox", handle);
    return fd_passing_send(socket, SLICE("."), &passed) < 0
               ? error_errno(error, "cannot reach the launcher")
               : 0;
}

int handles_receive(int socket, const struct spec *spec, const struct mount_plan *plan,
                    int handles[HANDLE_COUNT], struct error *error)
{
    AUTO_FD_PASSING passed = {0};
    AUTO_BUFFER text = {0};
    if (!fd_passing_receive(socket, sizeof error->text, &text, &passed))
        return error_set(error, "the sandbox ended while it was being set up");
    if (!passed.count)
        return error_set(error, "%s", buffer_string(&text));
    for (int handle = 0, count = 0; handle < HANDLE_COUNT; handle++)
        if (is_wanted(spec, plan, handle))
            handles[handle] = take_fd(&passed.fds[count++]);
    struct stat status;
    if (fstat(handles[HANDLE_CONNECTS], &status) == 0 && S_ISCHR(status.st_mode))
        alloc_close_at(&handles[HANDLE_CONNECTS]);
    return 0;
}
