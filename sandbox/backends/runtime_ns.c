#include "sandbox/backends/runtime_ns.h"

#include "common/os/path.h"
#include "sandbox/mounts/mounts.h"
#include "sandbox/python/embedded.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define LAST_WORDS_SIZE 1000

static int become_root(struct error *error)
{
    AUTO_FREE char *uids = alloc_format("0 %u 1\n", geteuid());
    AUTO_FREE char *gids = alloc_format("0 %u 1\n", getegid());
    prctl(PR_SET_DUMPABLE, 1); /* or /proc/self is not ours to write */
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return error_errno(error, "cannot create the namespaces for the runtime");
    if (path_write("/proc/self/setgroups", 0, SLICE("deny"), error) < 0 ||
        path_write("/proc/self/uid_map", 0, slice_of(uids), error) < 0)
        return -EIO;
    return path_write("/proc/self/gid_map", 0, slice_of(gids), error);
}

static int cover(const char *path, struct error *error)
{
    if (mount("none", path, "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV, "mode=0555") < 0)
        return error_errno(error, "cannot cover %s", path);
    return 0;
}

int runtime_ns_enter(struct error *error)
{
    if (become_root(error) < 0 || cover(MOUNTS_VAULT, error) < 0)
        return -EIO;
    if (mkdir(RUNTIME_NS_ROOT, 0755) < 0 ||
        mount("/", RUNTIME_NS_ROOT, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(error, "cannot bind the root for the runtime");
    return cover(RUNTIME_NS_ROOT "/proc", error) < 0
               ? -EIO
               : cover(RUNTIME_NS_ROOT RUNTIME_NS_FOLDER, error);
}

bool runtime_ns_is_for_code(const struct mount_entry *entry)
{
    return !path_within(entry->target, "/dev") && !path_within(entry->target, "/proc") &&
           !path_within(entry->target, "/sys") && !path_within(entry->target, RUNTIME_NS_FOLDER) &&
           !path_within(entry->target, BACKEND_RUNTIME);
}

void runtime_ns_append_last_words(const char *session_dir, struct buffer *out)
{
    AUTO_FREE char *path = alloc_format("%s/" RUNTIME_NS_LOG, session_dir);
    AUTO_CLOSE int log = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_BUFFER text = {0};
    lseek(log, -LAST_WORDS_SIZE, SEEK_END);
    buffer_read(&text, log, LAST_WORDS_SIZE);
    for (struct slice rest = buffer_slice(&text), line; slice_take_line(&rest, &line);) {
        buffer_printf(out, "\n");
        line.size -= line.size && line.data[line.size - 1] == '\r'; /* from a serial console */
        buffer_append_masked(out, line);
    }
}

bool runtime_ns_is_constant(const struct mount_plan *plan, const struct mount_entry *entry)
{
    struct stat status;
    if (mount_plan_find_holder(plan, entry->target) || !runtime_ns_is_for_code(entry) ||
        path_within(entry->target, EMBEDDED_CODE) || entry->kind != MOUNT_SYSTEM ||
        stat(entry->target, &status) < 0 || !S_ISDIR(status.st_mode))
        return false;
    return !mount_plan_holds_others(plan, entry);
}
