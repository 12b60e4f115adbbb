#include "sandbox/init/forks.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

static size_t find(const struct copies *self, uint32_t pid)
{
    size_t index = 0;
    while (index < self->count && self->pids[index] != pid)
        index++;
    return index;
}

static void tell(const struct copies *self, struct buffer *out)
{
    AUTO_BUFFER struct buffer words = {0};
    for (size_t i = 0; i < self->count; i++)
        buffer_append_u32(&words, self->pids[i]);
    frame_append(out, FRAME_COPIES, 0, buffer_slice(&words));
}

void copies_add(struct copies *copies, uint32_t pid, struct buffer *out)
{
    siginfo_t state;
    if (pid <= 1 || pid > INT32_MAX || find(copies, pid) < copies->count)
        return;
    if (copies->count == FRAME_MAX_COPIES ||
        waitid(P_PID, pid, &state, WEXITED | WNOHANG | WNOWAIT) < 0) {
        kill((pid_t)pid, SIGKILL);
        return;
    }
    copies->pids[copies->count++] = pid;
    tell(copies, out);
}

void copies_forget(struct copies *copies, uint32_t pid, struct buffer *out)
{
    size_t index = find(copies, pid);
    if (index == copies->count)
        return;
    copies->pids[index] = copies->pids[--copies->count];
    tell(copies, out);
}

void copies_signal(const struct copies *copies, uint32_t pid, int number)
{
    if (find(copies, pid) < copies->count)
        kill((pid_t)pid, number);
}

bool copies_kill_others(const struct copies *copies)
{
    /* This reaches all at once, so that none can fork away from the list. */
    kill(-1, SIGSTOP);
    DIR *processes = opendir("/proc");
    bool any = false;
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 1 && find(copies, (uint32_t)pid) == copies->count)
            any |= kill(pid, SIGKILL) == 0;
    }
    if (processes)
        closedir(processes);
    else
        kill(-1, SIGKILL);
    kill(-1, SIGCONT);
    return any;
}
