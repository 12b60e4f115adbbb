#include "sandbox/launcher/pid_reuse.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * The setting is that of the writer's own namespace, which only a new process can be in. That one
 * holds no descriptor but the setting's, and the sandbox cannot look into it, but can stop it.
 */
static _Noreturn void write_from_within(int init)
{
    if (setns(init, CLONE_NEWUSER | CLONE_NEWPID) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        close_range(0, ~0U, 0) < 0)
        _exit(EXIT_FAILURE);
    int setting = open("/proc/sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC);
    pid_t pid = setting < 0 ? -1 : fork();
    if (pid == 0)
        _exit(write(setting, "1", 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
    for (int status; pid > 0 && waitpid(pid, &status, WUNTRACED) > 0 && WIFSTOPPED(status);)
        kill(pid, SIGKILL);
    _exit(EXIT_SUCCESS);
}

void pid_reuse_rewind(int init)
{
    pid_t pid = fork();
    if (pid == 0)
        write_from_within(init);
    if (pid > 0)
        waitpid(pid, NULL, 0);
}
