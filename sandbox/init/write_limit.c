#include "sandbox/init/write_limit.h"

#include "sandbox/init/init.h"

#include <dirent.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/resource.h>

void write_limit_obey(int signal, pid_t sender)
{
    bool allowed = signal == INIT_ALLOW_WRITES;
    /* The sender's pid is 0 if it is outside the sandbox. */
    if (sender || (!allowed && signal != INIT_STOP_WRITES))
        return;
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct rlimit limit;
        if (pid <= 1 || prlimit(pid, RLIMIT_FSIZE, NULL, &limit) < 0)
            continue;
        limit.rlim_cur = allowed ? limit.rlim_max : 0;
        prlimit(pid, RLIMIT_FSIZE, &limit, NULL);
    }
    closedir(processes);
}
