#include "sandbox/broker/host_parts.h"

#include "common/os/descendants.h"
#include "common/os/path.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sys/sysmacros.h>

#define TERMINAL_FIELD 7
#define OF_MACHINE                                                                                 \
    "self thread-self cpuinfo meminfo stat uptime loadavg version filesystems vmstat swaps "       \
    "diskstats zoneinfo mounts devices modules driver sys"

static bool shows_in_proc(const struct view *view, const struct notification *call,
                          const char *rest)
{
    struct slice names = slice_of(rest);
    struct slice first;
    slice_take_until(&names, '/', &first);
    /* Those have the host's sockets and addresses. */
    for (struct slice name; slice_take_until(&names, '/', &name);)
        if (slice_equals(name, "net"))
            return false;
    pid_t task = (pid_t)strtol(rest, NULL, 10);
    if (!task)
        return slice_is_among(first, OF_MACHINE);
    return task != view->init && (task == call->thread || descendants_include(view->init, task));
}

char *host_parts_find_terminal(const struct notification *call)
{
    long device = descendants_read_stat(call->thread, TERMINAL_FIELD);
    return device > 0 && major((dev_t)device) == UNIX98_PTY_SLAVE_MAJOR
               ? alloc_format("/dev/pts/%u", minor((dev_t)device))
               : NULL;
}

/* As its controlling one, or by either end. */
static bool has_terminal(const struct notification *call, const char *number)
{
    AUTO_FREE char *path = alloc_format("/dev/pts/%s", number);
    AUTO_FREE char *index = alloc_format("\ntty-index:\t%s\n", number);
    AUTO_FREE char *controlling = host_parts_find_terminal(call);
    AUTO_FREE char *folder = alloc_format("/proc/%d/fd", call->thread);
    AUTO_STRLIST fds = path_list(AT_FDCWD, folder);
    bool has = controlling && !strcmp(controlling, path);
    for (size_t i = 0; !has && i < fds.count; i++) {
        AUTO_FREE char *link = path_join(folder, fds.items[i]);
        AUTO_FREE char *target = view_read_link(AT_FDCWD, link);
        AUTO_FREE char *details = alloc_format("%sinfo/%s", folder, fds.items[i]);
        AUTO_FREE char *text = path_read_setting(AT_FDCWD, details);
        has = !strcmp(target, path) || strstr(text, index);
    }
    return has;
}

bool host_parts_shows(const struct view *view, const struct notification *call, enum view_kind kind,
                      const char *rest)
{
    if (*rest && kind == VIEW_PROCESSES)
        return shows_in_proc(view, call, rest);
    return !*rest || kind != VIEW_TERMINALS || has_terminal(call, rest);
}
