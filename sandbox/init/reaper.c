#include "sandbox/init/reaper.h"

#include "sandbox/init/init.h"
#include "sandbox/init/write_limit.h"

#include <sys/wait.h>
#include <unistd.h>

#define RUNTIME_PID 2

void reaper_run(void)
{
    sigset_t all;
    sigfillset(&all);
    close(INIT_STREAM_FD);
    for (siginfo_t signal;;) {
        for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
            if (pid == RUNTIME_PID)
                return;
        if (sigwaitinfo(&all, &signal) > 0)
            write_limit_obey(signal.si_signo, signal.si_pid);
    }
}
