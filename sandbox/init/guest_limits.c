#include "sandbox/init/guest_limits.h"

#include "common/frame.h"
#include "sandbox/init/init.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define CGROUPS "/cgroups"
#define GROUP CGROUPS "/code"

static struct counter {
    enum limit limit;
    const char *path, *label;
    int fd;
    uint64_t seen;
} counters[] = {
    {LIMIT_MEMORY, GROUP "/memory.events", "oom_kill ", -1, 0},
    {LIMIT_PIDS, GROUP "/pids.events", "max ", -1, 0},
};

static int put(const char *path, const char *text, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        return error_errno(error, "cannot write %s to %s", text, path);
    return 0;
}

static int put_limit(const char *path, uint64_t limit, struct error *error)
{
    AUTO_FREE char *text = alloc_format("%" PRIu64, limit);
    return limit ? put(path, text, error) : 0;
}

static int set_rlimits(const struct guest_config *config, struct error *error)
{
    struct rlimit open_files = {config->open_files, config->most_open_files};
    struct rlimit file_size = {config->file_size, config->file_size};
    setrlimit(RLIMIT_NOFILE, &open_files); /* the host may allow more than this kernel does */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0 ||
        (config->file_size && setrlimit(RLIMIT_FSIZE, &file_size) < 0))
        return error_errno(error, "cannot set resource limits");
    return 0;
}

int guest_limits_enter(const struct guest_config *config, struct error *error)
{
    if (mkdir(CGROUPS, 0700) < 0 || mount("cgroups", CGROUPS, "cgroup2", 0, NULL) < 0 ||
        mkdir(GROUP, 0700) < 0)
        return error_errno(error, "cannot create a cgroup");
    if (put(CGROUPS "/cgroup.subtree_control", "+memory +pids", error) < 0 ||
        put_limit(GROUP "/memory.max", config->memory, error) < 0 ||
        put_limit(GROUP "/pids.max", config->pids, error) < 0 ||
        put(GROUP "/cgroup.procs", "0", error) < 0)
        return -EIO;
    for (struct counter *each = counters; each < counters + COUNT_OF(counters); each++)
        if ((each->fd = open(each->path, O_RDONLY | O_CLOEXEC)) < 0)
            return error_errno(error, "cannot open %s", each->path);
    return set_rlimits(config, error);
}

static bool has_risen(struct counter *counter)
{
    char text[256] = "";
    if (pread(counter->fd, text, sizeof text - 1, 0) < 0)
        return false;
    const char *found = strstr(text, counter->label);
    uint64_t before = counter->seen;
    counter->seen = found ? strtoull(found + strlen(counter->label), NULL, 10) : before;
    return counter->seen > before;
}

void guest_limits_tell(struct buffer *out)
{
    uint32_t hits = 0;
    for (struct counter *each = counters; each < counters + COUNT_OF(counters); each++)
        hits |= each->fd >= 0 && has_risen(each) ? LIMIT_BIT(each->limit) : 0;
    if (hits)
        frame_append(out, FRAME_HITS, hits, SLICE(""));
}
