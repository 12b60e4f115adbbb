#include "sandbox/init/forks.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

static size_t find(const struct forks *self, uint32_t pid)
{
    size_t index = 0;
    while (index < self->count && self->pids[index] != pid)
        index++;
    return index;
}

static void tell(const struct forks *self, struct buffer *out)
{
    AUTO_BUFFER struct buffer words = {0};
    for (size_t i = 0; i < self->count; i++)
        buffer_append_u32(&words, self->pids[i]);
    frame_append(out, FRAME_FORKS, 0, buffer_slice(&words));
}

void forks_add(struct forks *forks, uint32_t pid, struct buffer *out)
{
    siginfo_t state;
    if (pid <= 1 || pid > INT32_MAX || find(forks, pid) < forks->count)
        return;
    if (forks->count == FRAME_MAX_FORKS ||
        waitid(P_PID, pid, &state, WEXITED | WNOHANG | WNOWAIT) < 0) {
        kill((pid_t)pid, SIGKILL);
        return;
    }
    forks->pids[forks->count++] = pid;
    tell(forks, out);
}

void forks_forget(struct forks *forks, uint32_t pid, struct buffer *out)
{
    size_t index = find(forks, pid);
    if (index == forks->count)
        return;
    forks->pids[index] = forks->pids[--forks->count];
    tell(forks, out);
}

void forks_signal(const struct forks *forks, uint32_t pid, int number)
{
    if (find(forks, pid) < forks->count)
        kill((pid_t)pid, number);
}

bool forks_kill_others(const struct forks *forks)
{
    /* This reaches all at once, so that none can fork away from the list. */
    kill(-1, SIGSTOP);
    DIR *processes = opendir("/proc");
    bool any = false;
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 1 && find(forks, (uint32_t)pid) == forks->count)
            any |= kill(pid, SIGKILL) == 0;
    }
    if (processes)
        closedir(processes);
    else
        kill(-1, SIGKILL);
    kill(-1, SIGCONT);
    return any;
}
