#include "sandbox/limits/host_memory.h"

#include "common/os/path.h"

#include <fcntl.h>

#define RESERVE (128 * MIB)

/* In a container, the root of the hierarchy is the container's own group. */
static const struct {
    const char *limit, *statistics, *anonymous, *shared;
} VERSIONS[] = {
    {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.stat", "anon ", "shmem "},
    {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.stat",
     "total_rss ", "total_shmem "},
};

uint64_t host_memory_measure(void)
{
    AUTO_FREE char *machine = path_read_setting(AT_FDCWD, "/proc/meminfo");
    uint64_t room = KIB * path_find_number(machine, "MemAvailable:");
    for (size_t i = 0; i < COUNT_OF(VERSIONS); i++) {
        AUTO_FREE char *text = path_read_setting(AT_FDCWD, VERSIONS[i].limit);
        uint64_t limit = strtoull(text, NULL, 10);
        if (!limit || limit / KIB > path_find_number(machine, "MemTotal:"))
            continue;
        AUTO_FREE char *statistics = path_read_setting(AT_FDCWD, VERSIONS[i].statistics);
        uint64_t used = path_find_number(statistics, VERSIONS[i].anonymous) +
                        path_find_number(statistics, VERSIONS[i].shared);
        room = LESSER(room, limit - LESSER(used, limit));
    }
    return room - LESSER(room, RESERVE);
}
