#include "sandbox/init/guest_root.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#define LIVE "/live"
#define CONSTANT "/constant"
#define SHARE_OPTIONS "trans=virtio,version=9p2000.L,msize=512000,cache="
#define INERT (MS_NOSUID | MS_NODEV)

/* Not the guest's whole devtmpfs, in which the port and the memory are open to uid 0. */
static const struct {
    const char *path;
    unsigned major, minor;
} DEVICES[] = {
    {"/dev/null", 1, 3},    {"/dev/zero", 1, 5}, {"/dev/full", 1, 7}, {"/dev/random", 1, 8},
    {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0},  {"/dev/ptmx", 5, 2},
};

static const char *const LINKS[][2] = {
    {"/dev/fd", "/proc/self/fd"},
    {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"},
};

static const struct {
    const char *type, *target;
    unsigned long flags;
    const char *options;
} OWN[] = {
    {"tmpfs", "/dev", MS_NOSUID, "mode=0755"},
    {"devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "mode=0620,max=256"},
    {"tmpfs", "/dev/shm", INERT, "size=100%"},
    {"proc", "/proc", INERT | MS_NOEXEC, NULL},
    {"sysfs", "/sys", INERT | MS_NOEXEC | MS_RDONLY, NULL},
};

/* These obey uid 0 even without capabilities. */
static const char *const SETTINGS[] = {"/proc/sys", "/proc/sysrq-trigger", "/proc/irq"};

static int mount_share(const char *tag, const char *target, const char *options,
                       struct error *error)
{
    if (mkdir(target, 0755) < 0 || mount(tag, target, "9p", INERT, options) < 0)
        return error_errno(error, "cannot mount the share '%s'", tag);
    return 0;
}

/*
 * The root is looked up anew at each use, so that the host's changes and the replay overlay show.
 * What never changes is mounted again on top, where Linux may keep what it has read.
 */
static int mount_shares(const struct strlist *constants, struct error *error)
{
    if (mount_share(GUEST_LIVE_TAG, LIVE, SHARE_OPTIONS "mmap", error) < 0 ||
        mount_share(GUEST_CONSTANT_TAG, CONSTANT, SHARE_OPTIONS "loose", error) < 0)
        return -EIO;
    for (size_t i = 0; i < constants->count; i++) {
        AUTO_FREE char *source = alloc_format(CONSTANT "%s", constants->items[i]);
        AUTO_FREE char *target = alloc_format(LIVE "%s", constants->items[i]);
        if (mount(source, target, NULL, MS_BIND, NULL) < 0)
            return error_errno(error, "cannot mount %s", constants->items[i]);
    }
    return 0;
}

/* The machine's clock gives whole seconds. The host stamps a folder more finely than that. */
static int set_clock(struct error *error)
{
    struct stat status;
    if (utimensat(AT_FDCWD, "/dev/shm", NULL, 0) < 0 || stat("/dev/shm", &status) < 0 ||
        clock_settime(CLOCK_REALTIME, &status.st_mtim) < 0)
        return error_errno(error, "cannot set the clock");
    return 0;
}

static int mount_own(struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(OWN); i++) {
        mkdir(OWN[i].target, 0755);
        if (mount(OWN[i].type, OWN[i].target, OWN[i].type, OWN[i].flags, OWN[i].options) < 0)
            return error_errno(error, "cannot mount %s", OWN[i].target);
    }
    return 0;
}

static int fill_dev(struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(DEVICES); i++)
        if (mknod(DEVICES[i].path, S_IFCHR | 0666, makedev(DEVICES[i].major, DEVICES[i].minor)) < 0)
            return error_errno(error, "cannot create %s", DEVICES[i].path);
    for (size_t i = 0; i < COUNT_OF(LINKS); i++)
        if (symlink(LINKS[i][1], LINKS[i][0]) < 0)
            return error_errno(error, "cannot create %s", LINKS[i][0]);
    return 0;
}

static int seal_settings(struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++)
        if (mount(SETTINGS[i], SETTINGS[i], NULL, MS_BIND, NULL) < 0 ||
            mount(NULL, SETTINGS[i], NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | INERT, NULL) < 0)
            return error_errno(error, "cannot make %s read-only", SETTINGS[i]);
    return 0;
}

int guest_root_enter(const struct guest_config *config, struct error *error)
{
    if (mount_shares(&config->constants, error) < 0)
        return -EIO;
    /* Linux also refuses user namespaces to a process under a chroot. */
    if (chroot(LIVE) < 0 || chdir("/") < 0)
        return error_errno(error, "cannot change the root folder");
    if (set_clock(error) < 0 || mount_own(error) < 0 || fill_dev(error) < 0)
        return -EIO;
    return seal_settings(error);
}
