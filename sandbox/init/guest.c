#include "sandbox/init/guest.h"

#include "common/frame.h"
#include "sandbox/init/guest_limits.h"
#include "sandbox/init/guest_root.h"
#include "sandbox/init/init.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* The device's number depends on the order in which Linux finds the machine's three. */
#define PORT_PATH "/dev/vport%dp" GUEST_PORT
#define DEVICE_COUNT 3
#define PORT_TRIES 10000
#define PORT_MILLISECONDS 2

static int read_orders(struct guest_config *config, struct error *error)
{
    AUTO_CLOSE int fd = open(GUEST_CONFIG_FILE, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER bytes = {0};
    while (buffer_read(&bytes, fd, 64 * KIB) > 0)
        continue;
    if (!fields_decode(GUEST_CONFIG_FIELDS, config, buffer_slice(&bytes)))
        return error_set(error, "cannot read its config");
    return 0;
}

static int load_modules(const struct guest_config *config, struct error *error)
{
    for (size_t i = 0; i < config->modules.count; i++) {
        AUTO_CLOSE int fd = open(config->modules.items[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0 || syscall(SYS_finit_module, fd, "", 0) < 0)
            return error_errno(error, "cannot load %s", config->modules.items[i]);
    }
    return 0;
}

/* Until the host's end is announced, a port reads as ended. */
static int open_port(int device)
{
    AUTO_FREE char *path = alloc_format(PORT_PATH, device);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    struct pollfd state = {fd, POLLOUT, 0};
    return poll(&state, 1, 0) > 0 && (state.revents & POLLOUT) ? take_fd(&fd) : -1;
}

/* Linux adds the port in the background, and has no one event for its being ready. */
static int open_stream(const struct guest_config *config, struct error *error)
{
    (void)config;
    if (mount("dev", "/dev", "devtmpfs", 0, NULL) < 0)
        return error_errno(error, "cannot mount /dev");
    for (int tries = 0; tries < PORT_TRIES; tries++) {
        for (int device = 0; device < DEVICE_COUNT; device++)
            if (open_port(device) == INIT_STREAM_FD) /* the lowest that is free */
                return 0;
        poll(NULL, 0, PORT_MILLISECONDS);
    }
    return error_set(error, "cannot find the port for the stream");
}

static int set_up_network(const struct guest_config *config, struct error *error)
{
    static const char name[] = "redoubt";
    (void)config;
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0 || sethostname(name, strlen(name)) < 0)
        return error_errno(error, "cannot bring up the loopback");
    return 0;
}

static _Noreturn void switch_off(void)
{
    tcdrain(STDERR_FILENO);
    reboot(RB_AUTOBOOT); /* which ends the monitor */
    _exit(EXIT_FAILURE);
}

/*
 * A port cannot be flushed, and what waits in it is lost with the machine. But once it has taken
 * more writes than it can hold, the host has all that came before them.
 */
static void push_out_stream(void)
{
    AUTO_BUFFER filler = {0};
    fcntl(INIT_STREAM_FD, F_SETFL, 0);
    for (int i = 0; i <= GUEST_PORT_QUEUE; i++) {
        frame_append(&filler, FRAME_HITS, 0, SLICE(""));
        buffer_write(&filler, INIT_STREAM_FD);
    }
}

/* In a namespace, since init takes every process that it sees for the code's. */
static int start_init(const struct guest_config *config, struct error *error)
{
    (void)config;
    pid_t pid = unshare(CLONE_NEWPID) < 0 ? -1 : fork();
    if (pid < 0)
        return error_errno(error, "cannot start init");
    if (pid == 0)
        return 0;
    int status;
    if (waitpid(pid, &status, 0) == pid && status == 0)
        push_out_stream();
    switch_off();
}

static int enter_folder(const struct guest_config *config, struct error *error)
{
    umask((mode_t)config->umask);
    return chdir(config->folder) < 0 ? error_errno(error, "cannot enter %s", config->folder) : 0;
}

/* The uid stays 0, since that is whom the runtime namespace shows as the owner of the user's files.
 */
static int drop_powers(const struct guest_config *config, struct error *error)
{
    (void)config;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, none) < 0)
        return error_errno(error, "cannot drop capabilities");
    return 0;
}

static int leave_console(const struct guest_config *config, struct error *error)
{
    (void)config;
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (null < 0 || dup2(null, fd) < 0)
            return error_errno(error, "cannot leave the console");
    return 0;
}

static int (*const STEPS[])(const struct guest_config *, struct error *) = {
    load_modules,     open_stream,  set_up_network, start_init,    guest_limits_enter,
    guest_root_enter, enter_folder, drop_powers,    leave_console,
};

char **guest_enter(int *count)
{
    static struct guest_config config;
    struct error error;
    umask(0);
    int result = read_orders(&config, &error);
    for (size_t i = 0; result == 0 && i < COUNT_OF(STEPS); i++)
        result = STEPS[i](&config, &error);
    if (result < 0) {
        log_line("the guest %s", error.text);
        switch_off();
    }
    environ = config.env.items;
    *count = (int)config.command.count;
    return config.command.items;
}
