#include "sandbox/init/forks.h"

#include <dirent.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#define PAUSE_MICROSECONDS 100000

static size_t find(const struct forks *self, uint32_t pid)
{
    size_t index = 0;
    while (index < self->count && self->pids[index] != pid)
        index++;
    return index;
}

static void tell(const struct forks *self, struct buffer *out)
{
    AUTO_BUFFER words = {0};
    for (size_t i = 0; i < self->count; i++)
        buffer_append_u32(&words, self->pids[i]);
    frame_append(out, FRAME_FORKS, 0, buffer_slice(&words));
}

void forks_add(struct forks *self, uint32_t pid, struct buffer *out)
{
    siginfo_t state;
    if (pid <= 1 || pid > INT32_MAX || find(self, pid) < self->count)
        return;
    if (self->count == FRAME_MAX_FORKS ||
        waitid(P_PID, pid, &state, WEXITED | WNOHANG | WNOWAIT) < 0) {
        kill((pid_t)pid, SIGKILL);
        return;
    }
    self->pids[self->count++] = pid;
    tell(self, out);
}

void forks_forget(struct forks *self, uint32_t pid, struct buffer *out)
{
    size_t index = find(self, pid);
    if (index == self->count)
        return;
    self->pids[index] = self->pids[--self->count];
    tell(self, out);
}

void forks_signal(const struct forks *self, uint32_t pid, int number)
{
    if (find(self, pid) < self->count)
        kill((pid_t)pid, number);
}

bool forks_kill_others(const struct forks *self)
{
    /* This reaches all at once, so that none can fork away from the list. */
    kill(self->all, SIGSTOP);
    DIR *processes = opendir("/proc");
    bool any = false;
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 1 && find(self, (uint32_t)pid) == self->count)
            any |= kill(pid, SIGKILL) == 0;
    }
    if (processes)
        closedir(processes);
    else
        kill(self->all, SIGKILL);
    kill(self->all, SIGCONT);
    return any;
}

static void signal_all(const struct forks *self, int number)
{
    for (size_t i = 0; i < self->count; i++)
        kill((pid_t)self->pids[i], number);
}

void forks_pause(const struct forks *self)
{
    if (!setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = PAUSE_MICROSECONDS}, NULL))
        signal_all(self, SIGSTOP);
}

void forks_resume(const struct forks *self)
{
    signal_all(self, SIGCONT);
}
