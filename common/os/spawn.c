#include "common/os/spawn.h"

#include "common/alloc.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t spawn_start(const struct spawn *spawn)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < (int)COUNT_OF(spawn->fds); fd++) {
        if (spawn->fds[fd] == SPAWN_NULL)
            posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", fd ? O_WRONLY : O_RDONLY,
                                             0);
        else if (spawn->fds[fd] != SPAWN_KEEP)
            posix_spawn_file_actions_adddup2(&actions, spawn->fds[fd], fd);
    }
    if (spawn->fds[STDERR_FILENO + 1] != SPAWN_KEEP)
        posix_spawn_file_actions_addclosefrom_np(&actions, COUNT_OF(spawn->fds));
    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, spawn->flags);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    pid_t pid;
    int code = posix_spawnp(&pid, spawn->program ? spawn->program : spawn->argv[0], &actions,
                            &attributes, spawn->argv, spawn->env ? spawn->env : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return (errno = code) ? -1 : pid;
}

int spawn_wait(pid_t pid)
{
    int status = -1;
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}
